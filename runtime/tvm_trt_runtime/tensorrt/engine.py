"""A loaded engine, and the choice of an execution context for each call."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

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
from . import api, names
from .api import trt
from .bindings import engine_facts
from .build.plans import Plan
from .context import Context, KernelFailure, described
from .kernel_store import ShapeKernels, Shapes
from .refit import refit_engine
from .spot_checks import SpotChecks

_log = logging.getLogger("tvm_trt")

# Of one engine on one stream. The one that ran longest ago gives way.
_MOST_PLAIN_CONTEXTS = 32


@dataclass
class _Contexts:
    """Those of one engine on one stream. Each in `graphs` replays a graph of its own."""

    graphs: GraphCache[Context]
    # The others, by the shapes that they are specialized for, and the one of them that ran last.
    plain: dict[Shapes, Context] = field(default_factory=dict)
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
        self._kernels_key = plan.kernels_key or plan.key
        self._spot_checks = SpotChecks(self._kernels_key, subgraph)
        self._can_be_captured = not decides_on_host(subgraph)
        # Attributes are destroyed in this order, which is the one that TensorRT demands.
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
        shapes = self._shapes(inputs, specialized)
        if (plain := contexts.plain.pop(shapes, None)) is None:
            plain = self._new_context(self._kernels(shapes), is_plain=True)
        contexts.latest = contexts.plain[shapes] = plain
        if len(contexts.plain) > _MOST_PLAIN_CONTEXTS:
            self._gpu.wait()
            del contexts.plain[next(iter(contexts.plain))]
        self._run_plainly(plain, (inputs, outputs), state, state.engine_stream)

    def rehearse(
        self,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        state: StreamState,
        specialized: bool,
    ) -> Context:
        """A new context that is ready to be captured. The outputs are not to be trusted."""
        context = self._new_context(self._kernels(self._shapes(inputs, specialized)), False)
        self._run_plainly(context, (inputs, outputs), state, state.engine_stream)
        return context

    def bucket_context(
        self,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        state: StreamState,
        uses_graph: bool,
    ) -> Context:
        """A context that has run on these buffers, to be launched on them from now on."""
        shapes = self._shapes(inputs, specialized=True)
        context = self._new_context(self._kernels(shapes), is_plain=not uses_graph)
        self._run_plainly(context, (inputs, outputs), state, state.stream)
        if uses_graph:
            try:
                context.freeze(self._gpu, self.needs_race_guard)
            except ExecutionError as error:
                _log.info("A bucket runs without a CUDA graph: %s", error)
                return self.bucket_context(inputs, outputs, state, uses_graph=False)
            # CUDA uploads a graph at its first launch, which takes as long as a decoder's token.
            context.run_again(inputs, outputs, state, state.stream)
        return context

    def _shapes(self, inputs: Sequence[Buffer], specialized: bool) -> Shapes:
        bound = tuple(inputs[each.index].shape for each in self._facts.inputs)
        return bound if specialized and self.profile else None

    def _run_plainly(
        self,
        context: Context,
        buffers: tuple[Sequence[Buffer], Sequence[Buffer]],
        state: StreamState,
        stream: int,
    ) -> None:
        kernels = context.kernels
        new_context = partial(self._new_context, kernels, is_plain=True)
        specialized = self._specializes(kernels.shapes)
        self._spot_checks.check(self._subgraph, new_context, buffers, state, specialized)
        context.run(*buffers, state, stream)
        kernels.store(kernels.shapes)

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

    def _specializes(self, shapes: Shapes) -> bool:
        return shapes is not None or not self.profile

    def _kernels(self, shapes: Shapes) -> ShapeKernels:
        specialized = self._specializes(shapes)
        load = partial(api.Kernels, self._runtime, self._engine, specialized=specialized)
        with api.collected_errors():
            return ShapeKernels(self._kernels_key, shapes, load)

    def _new_context(self, kernels: ShapeKernels, is_plain: bool) -> Context:
        """A plain one is launched with no CUDA graph, which would hold the race guard."""
        with api.collected_errors() as errors, progress.step("Compiling GPU kernels"):
            made = api.ExecutionContext(kernels.compiled)
        if made.handle is None:
            raise KernelFailure(described("cannot prepare", self._subgraph, errors))
        kernels.store(None)
        if is_plain and self.needs_race_guard:
            made.keep_kernels_apart()
        return Context(self._subgraph, self._facts, made, kernels)


def _arrays(subgraph: Subgraph) -> list[np.ndarray]:
    return [weight.data for weight in subgraph.weights()]
