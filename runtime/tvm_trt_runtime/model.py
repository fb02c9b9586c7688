"""A loaded library, called with tensors by name or as the module that it came from."""

import copy
import functools
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from . import bridge
from .buffers import Executor
from .calling import trees
from .calling.effects import Effects
from .calling.state import Spares
from .calling.tensors import as_torch
from .cuda import driver
from .cuda.dlpack import is_torch_tensor
from .errors import (
    ExecutionError,
    FormatError,
    OptionsError,
    TvmTrtError,
    UnavailableError,
    last_line,
)
from .execution.group_lock import GroupLock
from .execution.inputs import checked_inputs
from .execution.runner import Runner
from .execution.session import Session
from .format.bundle import TensorSpec
from .format.library import Library
from .weights import Weights, checked


def load(
    path: str | os.PathLike[str],
    executor: str | None = None,
    *,
    weights: Weights | None = None,
    refittable: bool = False,
    allow_build: bool | None = None,
    cuda_graphs: bool | None = None,
) -> "Model":
    """Load an exported library.

    executor: "tensorrt", or "reference" to run the partitions on the CPU. The default is the
        variable TVM_TRT_EXECUTOR, or else "tensorrt".
    weights: arrays by name, or a safetensors file, to use in place of the library's own.
    refittable: whether `refit` may be called. Such engines can be slower.
    allow_build: False refuses what the library's own engines cannot run. The default is True,
        unless the variable TVM_TRT_ALLOW_BUILD is 0.
    cuda_graphs: whether calls that recur are replayed from CUDA graphs. The default is True,
        unless the variable TVM_TRT_CUDA_GRAPHS is 0.
    """
    with Library(path) as library:
        return Model(library, executor, weights, refittable, allow_build, cuda_graphs)


class Model:
    """Made by `load`. Any number of threads may call it. If it has state, they take turns.

    `inputs`, `outputs` and `weights` give each tensor's name, dtype and shape. `weights` lists
    those that can be replaced.
    """

    def __init__(
        self,
        library: Library,
        executor: str | None,
        weights: Weights | None = None,
        refittable: bool = False,
        allow_build: bool | None = None,
        cuda_graphs: bool | None = None,
    ) -> None:
        manifest = self._manifest = library.bundle.manifest
        if not manifest.describes_main:
            raise FormatError(
                f"{library.path} was partitioned by TVM's own passes, so it does not list its "
                "inputs. Run it with TVM's calls, or give the module to tvm_trt.compile."
            )
        public = manifest.public()
        self.inputs: tuple[TensorSpec, ...] = public.inputs
        self.outputs: tuple[TensorSpec, ...] = public.outputs
        self.weights: tuple[TensorSpec, ...] = tuple(
            TensorSpec(name, spec.dtype, spec.shape)
            for name, spec in manifest.refittable_by_every_name().items()
        )
        self._tvm = bridge.connect()
        if manifest.frontend != bridge.installed_frontend():
            raise UnavailableError(
                f"{library.path} was built by a TVM with {manifest.frontend.title()}, and the "
                "installed TVM is of the other generation"
            )
        library.require_this_processor()
        session = Session(
            library.bundle,
            library.header,
            executor,
            library.engines,
            weights,
            refittable,
            allow_build,
            cuda_graphs,
            library.forms,
        )
        if manifest.device == "cuda":
            _require_gpu(library)
        try:
            module = library.load_code(lambda path: self._tvm.load_module(path, library.facts))
        except Exception as error:  # TVM's errors share no base class.
            raise FormatError(f"TVM cannot load {library.path}: {last_line(error)}") from error
        # TVM's own `export_library` stores no facts.
        facts = library.facts or self._tvm.inspect(module, manifest, library.mentions)
        self._runner: Runner | None = Runner(self._tvm, module, manifest, facts, session)
        self._output_names = [spec.name for spec in manifest.outputs]
        self._signature = trees.signature_of(manifest)
        self._spare_states: Spares = {}
        self._effects = self._new_effects()
        self._owns_runner = True
        # Calls share the lock, and a refit has it alone.
        self._lock = GroupLock() if refittable else None

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Run the model. NumPy arrays give NumPy arrays; DLPack tensors on a GPU give the same."""
        if self._effects:
            return self._effects.run(self._run, inputs, apply=True)
        return self._run(inputs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the model with the arguments of the module, and give the module's own structure.

        PyTorch's tensors give PyTorch's tensors on their device. Others give what `run` gives.
        """
        inputs = trees.bound(self._signature, args, kwargs)
        outputs = self.run(inputs)
        like = next(filter(is_torch_tensor, inputs.values()), None)
        if like is not None or (not inputs and sys.modules.get("torch")):
            outputs = {name: as_torch(result, like) for name, result in outputs.items()}
        return self._build_result(outputs)

    def reset_state(self) -> None:
        """Give the buffers that the model changes the values that they had at export."""
        self._opened()
        if self._effects:
            self._effects.reset()

    def new_sequence(self) -> "Model":
        """A model with fresh state of its own, which shares this one's weights and engines."""
        sequence = copy.copy(self)
        sequence._effects, sequence._owns_runner = self._new_effects(), False
        return sequence

    @functools.cached_property
    def _build_result(self) -> Callable[[dict[str, Any]], Any]:
        """Left until the first call, as it imports the classes of the results."""
        return trees.builder(self._signature.result)

    def _new_effects(self) -> Effects | None:
        on_gpu = self._opened().session.executor == "tensorrt" and self._manifest.device != "cpu"
        has_any = self._signature.state or self._signature.changed_inputs
        return Effects(self._tvm, self._manifest, on_gpu, self._spare_states) if has_any else None

    def _rehearse(
        self, inputs: Mapping[str, Any], substitutes: Sequence[Executor] | None = None
    ) -> dict[str, Any]:
        """As `run`, but neither the state nor an input changes."""
        with self._effects.restored(inputs) if self._effects else nullcontext():
            return self._stand_still(inputs, substitutes)

    def _stand_still(
        self, inputs: Mapping[str, Any], substitutes: Sequence[Executor] | None = None
    ) -> dict[str, Any]:
        """As `run`, but no input changes, and of the state only what a KV cache holds."""
        run = functools.partial(self._run, substitutes=substitutes)
        return self._effects.run(run, inputs, apply=False) if self._effects else run(inputs)

    def _run(
        self, inputs: Mapping[str, Any], substitutes: Sequence[Executor] | None = None
    ) -> dict[str, Any]:
        runner, lock = self._opened(), self._lock
        if lock:
            lock.enter("run")
        try:
            results = None if substitutes else runner.repeat(inputs)
            if results is None:
                results = runner.run(checked_inputs(self._tvm, self._manifest, inputs), substitutes)
        except TvmTrtError:
            raise
        except Exception as error:
            raise ExecutionError(f"TVM failed to run the model: {last_line(error)}") from error
        finally:
            if lock:
                lock.leave()
        return dict(zip(self._output_names, results, strict=True))

    def warmup(self, *samples: Mapping[str, Any]) -> None:
        """Build engines, compile kernels and record graphs for each sample of inputs, now.

        With no sample it prepares every bucket, and the sizes that the model is to be best at.
        Neither the state nor a sample changes.
        """
        fed = {spec.input for spec in self._manifest.state}

        def run(sample: Mapping[str, Any]) -> None:
            # Made-up samples have values for the state too.
            self._rehearse(sample if samples else {k: sample[k] for k in sample.keys() - fed})

        self._opened().warm_up(run, samples)

    def why_no_cuda_graph(self) -> str | None:
        """None if whole calls can be replayed. Otherwise each engine may still have a graph."""
        return self._opened().obstacle_to_graphs()

    def refit(self, weights: Weights) -> None:
        """Replace weights by name, from arrays or a safetensors file, without building anything.

        If one is refused, none changes. A call sees either all the old weights or all the new.
        """
        session = self._opened().session
        if self._lock is None:
            raise OptionsError("to refit a model, load it with refittable=True")
        arrays = checked(self._manifest, weights)
        self._lock.enter(object())
        try:
            session.refit(arrays)
        finally:
            self._lock.leave()

    def close(self) -> None:
        """Free the model's memory now, as dropping it would. Results stay valid.

        This closes the models that `new_sequence` made of it too. Closing one of those leaves
        its state's memory to the next.
        """
        runner, self._runner, self._effects = self._runner, None, None
        if runner and self._owns_runner:
            runner.free()
            self._spare_states.clear()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _opened(self) -> Runner:
        if (runner := self._runner) is None or not runner.free.alive:
            raise ExecutionError("the model is closed")
        return runner


def run_substituted(
    model: Model, inputs: Mapping[str, Any], executors: Sequence[Executor] | None
) -> dict[str, Any]:
    """Run the model's partitions on these executors, one for each. No state or input changes."""
    return model._rehearse(inputs, executors)


def repeatable_run(model: Model) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """`run` for timing: it takes the same step each time, so that no KV cache fills up."""
    return model._stand_still if model._effects else model.run


def _require_gpu(library: Library) -> None:
    try:
        driver.api()
    except UnavailableError:
        raise UnavailableError(
            f"{library.path} was compiled for the target cuda, and this machine has no usable GPU. "
            "To check the model here, compile it for llvm."
        ) from None
    if problem := bridge.connect().cuda_problem():
        raise UnavailableError(f"{library.path} was compiled for the target cuda, and {problem}")
