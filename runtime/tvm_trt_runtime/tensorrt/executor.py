"""Runs a partition on TensorRT, with an engine that covers the sizes of each call."""

import dataclasses
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from .. import call_context
from ..buffers import Buffer, match_shape
from ..cuda import driver
from ..cuda.stream_state import StreamState, StreamStates
from ..errors import BuildError, ExecutionError, TvmTrtError
from ..ir import Subgraph
from ..system.notices import warn_once
from . import profiles
from .build.workarounds.unfused import warn_of_unfused
from .context import Context, KernelFailure
from .engine import Engine
from .plan_source import PlanSource
from .shape_specialization import PreparedSizes
from .spot_checks import WrongValues

T = TypeVar("T")
Warn = Callable[[Exception], None]

_log = logging.getLogger("tvm_trt")

# Engines hold their own weights, so old ones must go when sizes keep changing.
_MAX_ENGINES_PER_GPU = 4


class TensorRtExecutor:
    def __init__(
        self,
        subgraph: Subgraph,
        source: PlanSource | None = None,
        states: StreamStates | None = None,
    ) -> None:
        # Plans are for these weights, whatever was refitted since, so that none is built again.
        self._planned = subgraph
        self._subgraph = subgraph
        self._source = source or PlanSource()
        self._states = states or StreamStates()
        self._engines: dict[int, list[Engine]] = {}
        self._prepared = PreparedSizes()
        self._lock = threading.Lock()
        self._latest: tuple[object, Engine] | None = None
        self._fallbacks: dict[Warn, TensorRtExecutor] = {}
        # The fallback that serves, if one does.
        self._fallback: TensorRtExecutor | None = None

    def run(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], stream: int) -> None:
        self._with_fallback(lambda executor: executor._run(inputs, outputs, stream), stream)

    def bucket_context(
        self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], state: StreamState
    ) -> Context:
        def prepare(executor: TensorRtExecutor) -> Context:
            engine = executor.load([each.shape for each in inputs], state.gpu)
            return engine.bucket_context(inputs, outputs, state, state.uses_graphs)

        return self._with_fallback(prepare, state.stream)

    def has_engines(self, gpu: driver.Device) -> bool:
        return bool(self._engines.get(gpu.index))

    def _with_fallback(self, action: Callable[["TensorRtExecutor"], T], stream: int) -> T:
        """TensorRT-RTX compiles kernels on the GPU, so only there does a bad fusion show."""
        try:
            return action(self._fallback or self)
        except KernelFailure as failure:
            is_recording = call_context.current().capture or driver.is_being_captured(stream)
            for fallback, warn in () if is_recording else self._other_ways():
                with suppress(TvmTrtError):
                    result, self._fallback = action(fallback), fallback
                    warn(failure)
                    return result
            if not isinstance(failure, WrongValues):
                raise ExecutionError(str(failure)) from None
            warn_once(
                f"{failure}. No other engine mends that, so the model may only be sensitive "
                "to rounding. Check it on your own inputs with `tvm-trt verify`."
            )
        return self._with_fallback(action, stream)

    def _other_ways(self) -> Iterator[tuple["TensorRtExecutor", Warn]]:
        """Those that do not serve yet, each with its warning."""
        anew = partial(dataclasses.replace, self._source, embedded=None)
        sources = {warn_of_unfused: anew(unfused=True)}
        if profiles.dynamic_labels(self._subgraph) and not self._source.engine_per_size:
            sources[_warn_of_fixed_shapes] = anew(engine_per_size=True)
        for warn, source in sources.items():
            if warn not in self._fallbacks:
                self._fallbacks[warn] = TensorRtExecutor(self._subgraph, source, self._states)
            if self._fallbacks[warn] is not self._fallback:
                yield self._fallbacks[warn], warn

    def _run(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], stream: int) -> None:
        index = outputs[0].gpu
        with driver.device(driver.current_device_index() if index is None else index) as gpu:
            has_work = any(0 not in buffer.shape for buffer in outputs)
            if capture := call_context.current().capture:
                if has_work:
                    self._record(capture, inputs, outputs, stream)
                return
            signature = gpu, (shapes := [buffer.shape for buffer in inputs])
            latest = self._latest
            if latest is None or latest[0] != signature:
                latest = self._latest = signature, self.load(shapes, gpu)
            if has_work:
                state = (
                    self._states.for_host(gpu) if index is None else self._states.on(index, stream)
                )
                specialized = not latest[1].profile or self._prepared.admits(tuple(shapes))
                with state.lock:
                    latest[1].run(inputs, outputs, state, specialized)

    def _record(
        self,
        capture: call_context.Capture,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        stream: int,
    ) -> None:
        if outputs[0].gpu is None:
            raise ExecutionError("a partition works on host memory")
        if capture.script:
            next(capture.script).run(inputs, outputs, capture.state, stream)
        else:
            engine = self.load([each.shape for each in inputs], capture.state.gpu)
            capture.contexts.append(engine.rehearse(inputs, outputs, capture.state, True))
            capture.needs_race_guard |= engine.needs_race_guard

    def refit(self, subgraph: Subgraph) -> None:
        """Take the weights of `subgraph`. No call may be under way."""
        for fallback in self._fallbacks.values():
            fallback.refit(subgraph)
        with self._lock:
            self._subgraph, self._latest = subgraph, None
            # Whatever goes wrong, no engine with the old weights stays.
            held, self._engines = self._engines, {}
            for index, engines in held.items():
                with driver.device(index):
                    self._engines[index] = [each for each in engines if self._refitted(each)]

    def _refitted(self, engine: Engine) -> bool:
        if failure := engine.refit(self._subgraph):
            _log.warning("TensorRT cannot refit an engine, so it needs a new one: %s", failure)
            self._planned = self._subgraph
            self._source = dataclasses.replace(self._source, embedded=None)
        return not failure

    def load(self, shapes: Sequence[tuple[int, ...]], gpu: driver.Device) -> Engine:
        """An engine for inputs of these shapes."""
        subgraph = self._subgraph
        sizes: dict[str, int] = {}
        for tensor, shape in zip(subgraph.inputs, shapes, strict=True):
            match_shape(tensor.name, tensor.shape, shape, subgraph.bounds, sizes)
        with self._lock:
            engines = self._engines.setdefault(gpu.index, [])
            for engine in engines:
                if profiles.covers(engine.profile, sizes):
                    return engine
            previous = engines[0].profile if engines else None
            engine = self._load(sizes, previous, gpu)
            if not self._refitted(engine):
                engine = self._load(sizes, previous, gpu)
            kept = [old for old in engines if not _contains(engine.profile, old.profile)]
            limit = None if self._source.engine_per_size else _MAX_ENGINES_PER_GPU
            engines[:] = [engine, *kept][:limit]
            return engine

    def _load(
        self, sizes: profiles.Sizes, previous: profiles.Profile | None, gpu: driver.Device
    ) -> Engine:
        embedded = self._source.embedded
        plan = self._source.plan(self._planned, sizes, previous, gpu.description)
        try:
            return Engine(self._planned, plan, gpu)
        except BuildError as error:
            if embedded is None or plan.data is not embedded.plan:
                raise
            self._source = self._source.without_engine(str(error))
        return self._load(sizes, previous, gpu)


def _warn_of_fixed_shapes(failure: Exception) -> None:
    warn_once(f"A partition gets an engine for each shape, with its own weights. In one, {failure}")


def _contains(outer: profiles.Profile, inner: profiles.Profile) -> bool:
    return all(outer[k].min <= span.min and span.max <= outer[k].max for k, span in inner.items())
