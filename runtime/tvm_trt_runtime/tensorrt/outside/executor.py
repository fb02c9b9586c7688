"""Runs a partition as engines with kernels of other libraries between them."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ... import call_context
from ...buffers import Buffer, Executor
from ...call_context import CallContext, Capture
from ...cuda import driver
from ...cuda.graphs.capture import CaptureInvalidated, Graph
from ...cuda.graphs.graph_cache import SIGHTINGS, GraphCache
from ...cuda.stream_state import StreamState, StreamStates
from ...errors import BuildError
from ...ir import Node, Subgraph, Tensor
from ..build.passes import BIND_CHANNELS_LAST
from ..executor import TensorRtExecutor
from ..plan_source import PlanSource
from .forms import FORMS, missing_package, with_kernels
from .kernel import Kernel, static_shape
from .stages import laid_out, stages_of

_log = logging.getLogger("tvm_trt")


class StagedExecutor:
    """`whole` has the partition as one engine, and serves wherever the stages cannot."""

    def __init__(
        self, subgraph: Subgraph, source: PlanSource, states: StreamStates, whole: Executor
    ) -> None:
        self._subgraph, self._source, self._states, self._whole = subgraph, source, states, whole
        self._loaded: dict[int, _Stages | None] = {}
        self._lock = threading.Lock()

    def run(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], stream: int) -> None:
        if (index := outputs[0].gpu) is None:
            return self._whole.run(inputs, outputs, stream)
        with driver.device(index) as gpu:
            if not (stages := self._stages(gpu)):
                self._whole.run(inputs, outputs, stream)
            elif capture := call_context.current().capture:
                stages.record(capture, (*inputs, *outputs), stream)
            else:
                state = self._states.on(index, stream)
                with state.lock:
                    stages.run((*inputs, *outputs), state)

    def _stages(self, gpu: driver.Device) -> "_Stages | None":
        with self._lock:
            if gpu.index not in self._loaded:
                try:
                    self._loaded[gpu.index] = self._load(gpu)
                except BuildError as error:
                    # `tune` is still trying these forms, and reports it.
                    if self._source.tuned_on is None:
                        raise
                    _log.warning("A partition runs without its tuned kernels: %s", error)
                    self._loaded[gpu.index] = None
            return self._loaded[gpu.index]

    def _load(self, gpu: driver.Device) -> "_Stages | None":
        forms = self._source.forms or frozenset()
        if self._source.tuned_on not in (None, gpu.description):
            return None
        if not (subgraph := with_kernels(self._subgraph, forms)):
            return None
        for problem in filter(None, map(missing_package, forms & FORMS.keys())):
            raise BuildError(problem)
        forms = frozenset({BIND_CHANNELS_LAST})
        source = replace(self._source, embedded=None, forms=forms, shares_kernels=True)
        return _Stages(subgraph, source, gpu)


@dataclass
class _OnStream:
    memory: driver.Memory
    graphs: GraphCache[tuple[Graph, Capture]]


class _Stages:
    """Its device must be current for construction and for every call."""

    def __init__(self, subgraph: Subgraph, source: PlanSource, gpu: driver.Device) -> None:
        self._gpu, self._stages = gpu, stages_of(subgraph)
        self._given = (*subgraph.inputs, *subgraph.outputs)
        nodes = [each for each in self._stages if isinstance(each, Node)]
        kernels = {each.op for each in nodes if isinstance(each.op, Kernel)}
        self._launchers = {each: each.launcher() for each in kernels}
        self._launching = threading.Lock()
        self._weights = {
            each: _uploaded(each.weight.data, gpu)
            for node in nodes
            for each in node.inputs
            if each.weight
        }
        # One graph holds all stages, so an engine needs none of its own.
        states = StreamStates(uses_graphs=False)
        self._engines = {
            each: TensorRtExecutor(each, source, states)
            for each in self._stages
            if isinstance(each, Subgraph)
        }
        for stage, executor in self._engines.items():
            executor.load(list(map(static_shape, stage.inputs)), gpu)
        self._offsets, self._workspace = laid_out(self._stages, self._given)
        self._size = self._workspace + max(e.workspace_bytes for e in self._launchers.values())

    def run(self, buffers: tuple[Buffer, ...], state: StreamState) -> None:
        """The caller holds the state's lock."""
        if (own := state.kept.get(self)) is None:
            memory = driver.Memory(self._gpu, self._size)
            own = state.kept[self] = _OnStream(memory, GraphCache(0, self._gpu.wait))
        recorded = None
        if state.uses_graphs and not driver.is_being_captured(state.stream):
            recorded = own.graphs.get(buffers)
            # Later than a model's own, so that a graph of the whole call comes first if it can.
            if not recorded and own.graphs.is_due(buffers, SIGHTINGS + 2):
                try:
                    own.graphs.put(buffers, recorded := self._recorded(buffers, own.memory, state))
                except CaptureInvalidated:
                    own.graphs.postpone()
        if recorded:
            recorded[0].launch(state.stream)
        else:
            self._launch(buffers, own.memory, state.engine_stream)

    def record(self, capture: Capture, buffers: Sequence[Buffer], stream: int) -> None:
        """As a part of the graph of a whole call."""
        if capture.script:
            memory = next(capture.script)
        else:
            capture.contexts.append(memory := driver.Memory(self._gpu, self._size))
        self._launch(buffers, memory, stream or capture.state.engine_stream)

    def _recorded(
        self, buffers: Sequence[Buffer], memory: driver.Memory, state: StreamState
    ) -> tuple[Graph, Capture]:
        capture = Capture(state)
        with call_context.entered(CallContext(capture=capture)):
            self._launch(buffers, memory, state.engine_stream)
            capture.script, guarded = iter(capture.contexts), capture.needs_race_guard
            graph = Graph(self._gpu, lambda stream: self._launch(buffers, memory, stream), guarded)
        return graph, capture

    def _launch(self, buffers: Sequence[Buffer], memory: driver.Memory, stream: int) -> None:
        places = {tensor: memory.pointer + offset for tensor, offset in self._offsets.items()}
        places |= {tensor: each.pointer for tensor, each in self._weights.items()}
        places |= {tensor: each.pointer for tensor, each in zip(self._given, buffers, strict=True)}

        def placed(tensors: Sequence[Tensor]) -> list[Buffer]:
            return [Buffer(places[each], static_shape(each), self._gpu.index) for each in tensors]

        for stage in self._stages:
            if isinstance(stage, Subgraph):
                self._engines[stage].run(placed(stage.inputs), placed(stage.outputs), stream)
            elif isinstance(stage.op, Kernel):
                addresses = [places[each] for each in (*stage.inputs, *stage.outputs)]
                with self._launching:
                    launch = self._launchers[stage.op].launch
                    launch([*addresses, memory.pointer + self._workspace], stream)


def _uploaded(array: np.ndarray, gpu: driver.Device) -> driver.Memory:
    memory, compact = driver.Memory(gpu, array.nbytes), np.ascontiguousarray(array)
    with driver.finishing(gpu.index, stream := gpu.default_stream()):
        driver.copy(memory.pointer, compact.ctypes.data, array.nbytes, stream)
    return memory
