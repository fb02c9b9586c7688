"""A loaded engine, and the choice of an execution context for each call."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..buffers import Buffer
from ..cuda import driver
from ..cuda.graphs.capture import CaptureInvalidated
from ..cuda.graphs.graph_cache import SIGHTINGS, GraphCache
from ..cuda.stream_state import StreamState
from ..errors import BuildError, ExecutionError
from ..format import pages
from ..ir import Subgraph
from ..ir.dataflow import decides_on_host
from ..system import progress
from . import api, cache, names
from .api import trt
from .bindings import engine_facts
from .build.plans import Plan
from .context import Context, KernelFailure, described
from .refit import refit_engine
from .spot_checks import SpotChecks

_log = logging.getLogger("tvm_trt")


@dataclass
class _Contexts:
    """Those of one engine on one stream. Each in `graphs` replays a graph of its own."""

    graphs: GraphCache[Context]
    # The others, by whether they are specialized, and the one of them that ran last.
    plain: dict[bool, Context] = field(default_factory=dict)
    latest: Context | None = None


class Engine:
    """Its device must be current for every call, and for construction."""

    def __init__(self, subgraph: Subgraph, plan: Plan, gpu: driver.Device) -> None:
        self.profile = plan.profile
        self._facts = plan.facts or engine_facts(subgraph)
        self.needs_race_guard = api.overlaps_unsafely(gpu.architecture) and self._facts.may_race
        self._subgraph = subgraph
        self._gpu = gpu
        runtime = trt.Runtime(api.LOGGER)
        with api.collected_errors() as errors:
            engine = runtime.deserialize_cuda_engine(plan.data)
        if engine is None:
            reason = names.in_users_terms(" ".join(errors), subgraph)
            raise BuildError(f"TensorRT cannot load the engine on this GPU: {reason}")
        pages.release([np.frombuffer(plan.data, np.uint8), *_arrays(subgraph)])
        self._kernels_entry = f"{plan.kernels_key or plan.key}.kernels"
        self._kernels = cache.read_entry(self._kernels_entry)
        self._shapes_with_kernels: set[tuple[tuple[int, ...], ...]] = set()
        self._spot_checks = SpotChecks(plan.key, subgraph)
        self._can_be_captured = not decides_on_host(subgraph)
        self._lock = threading.Lock()
        # Attributes are destroyed in this order, which is the one that TensorRT demands.
        self._bucket_kernels: api.Kernels | None = None
        self._engine = engine
        self._runtime = runtime

    def refit(self, subgraph: Subgraph) -> str | None:
        """Take the weights of `subgraph`. After a failure, whose reason is returned, discard it."""
        if subgraph is self._subgraph:
            return None
        self._gpu.wait()
        problem = refit_engine(self._engine, self._subgraph, subgraph)
        self._gpu.wait()
        self._subgraph = subgraph
        pages.release(_arrays(subgraph))
        return problem

    def run(
        self,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        state: StreamState,
        specialized: bool,
    ) -> None:
        """The caller holds the state's lock."""
        contexts = state.kept.get(self)
        if contexts is None:
            contexts = state.kept[self] = _Contexts(GraphCache(0, self._gpu.wait))
        is_captured = driver.is_being_captured(state.stream)
        if is_captured and contexts.latest:
            # The caller records a graph, for which only a context that has just run is ready.
            contexts.latest.run(inputs, outputs, state, state.engine_stream)
            return
        if state.uses_graphs and specialized and self._can_be_captured and not is_captured:
            buffers = (*inputs, *outputs)
            key = buffers if outputs[0].gpu is not None else tuple(b.shape for b in buffers)
            frozen = contexts.graphs.get(key)
            # Later than a model's own, so that a graph of the whole call comes first if it can.
            is_due = frozen is None and contexts.graphs.is_due(key, SIGHTINGS + 2)
            if is_due and (frozen := self._frozen(inputs, outputs, state, specialized)):
                contexts.graphs.put(key, frozen)
            if frozen:
                frozen.run(inputs, outputs, state, state.stream)
                return
        if specialized not in contexts.plain:
            contexts.plain[specialized] = self._new_context(self._own_kernels(specialized))
            if self.needs_race_guard:
                contexts.plain[specialized].owner.keep_kernels_apart()
        contexts.latest = contexts.plain[specialized]
        self._run_plainly(contexts.latest, inputs, outputs, state, specialized)

    def rehearse(
        self,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        state: StreamState,
        specialized: bool,
    ) -> Context:
        """A new context that is ready to be captured. The outputs are not to be trusted."""
        context = self._new_context(self._own_kernels(specialized))
        self._run_plainly(context, inputs, outputs, state, specialized)
        return context

    def bucket_context(
        self,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        state: StreamState,
        uses_graph: bool,
    ) -> Context:
        """A context that has run on these buffers, to be launched on them from now on.

        All share their kernels, which takes less than half the time and memory of a copy for each.
        So one thread at a time may make or launch them.
        """
        self._bucket_kernels = self._bucket_kernels or self._own_kernels(specialized=True)
        context = self._new_context(self._bucket_kernels)
        if self.needs_race_guard and not uses_graph:
            context.owner.keep_kernels_apart()
        self._spot_check(self._bucket_kernels, (inputs, outputs), state, specialized=True)
        context.run(inputs, outputs, state, state.stream)
        if uses_graph:
            try:
                context.freeze(self._gpu, self.needs_race_guard)
            except ExecutionError as error:
                _log.info("A bucket runs without a CUDA graph: %s", error)
                return self.bucket_context(inputs, outputs, state, uses_graph=False)
        return context

    def save_bucket_kernels(self) -> None:
        if self._bucket_kernels:
            self._keep_kernels(self._bucket_kernels)

    def _run_plainly(
        self,
        context: Context,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        state: StreamState,
        specialized: bool,
    ) -> None:
        self._spot_check(context.owner.kernels, (inputs, outputs), state, specialized)
        context.run(inputs, outputs, state, state.engine_stream)
        if specialized and self.profile:
            shapes = tuple(buffer.shape for buffer in inputs)
            if shapes not in self._shapes_with_kernels:
                self._shapes_with_kernels.add(shapes)
                self._keep_kernels(context.owner.kernels)

    def _spot_check(
        self,
        kernels: api.Kernels,
        buffers: tuple[Sequence[Buffer], Sequence[Buffer]],
        state: StreamState,
        specialized: bool,
    ) -> None:
        def guarded_context() -> Context:
            context = self._new_context(kernels)
            if self.needs_race_guard:
                context.owner.keep_kernels_apart()
            return context

        self._spot_checks.check(self._subgraph, guarded_context, buffers, state, specialized)

    def _frozen(
        self,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        state: StreamState,
        specialized: bool,
    ) -> Context | None:
        try:
            context = self.rehearse(inputs, outputs, state, specialized)
            context.freeze(self._gpu, self.needs_race_guard)
        except CaptureInvalidated:
            state.kept[self].graphs.postpone()
            return None
        except ExecutionError as error:
            _log.info("An engine runs without a CUDA graph: %s", error)
            self._can_be_captured = False
            return None
        return context

    def _own_kernels(self, specialized: bool) -> api.Kernels:
        with self._lock, api.collected_errors():
            return api.Kernels(self._runtime, self._engine, self._kernels, specialized)

    def _new_context(self, kernels: api.Kernels) -> Context:
        with self._lock, api.collected_errors() as errors:
            with progress.step("Compiling GPU kernels"):
                made = api.ExecutionContext(kernels)
            if made.handle is None:
                raise KernelFailure(described("cannot prepare", self._subgraph, errors))
            if not kernels.were_stored:
                # TensorRT rejects those of another driver.
                self._kernels, kernels.were_stored = None, True
                self._keep_kernels(kernels)
        return Context(self._subgraph, self._facts, made)

    def _keep_kernels(self, compiled: api.Kernels) -> None:
        kernels = compiled.serialized()
        if kernels and len(kernels) > len(self._kernels or b""):
            cache.write_entry(self._kernels_entry, kernels)
            self._kernels = kernels


def _arrays(subgraph: Subgraph) -> list[np.ndarray]:
    return [weight.data for weight in subgraph.weights()]
