"""Runs a partition as engines with kernels of other libraries between them."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ... import call_context
from ...buffers import Buffer
from ...call_context import CallContext, Capture
from ...cuda import driver
from ...cuda.graphs.capture import CaptureInvalidated, Graph
from ...cuda.graphs.graph_cache import SIGHTINGS, GraphCache
from ...cuda.stream_state import StreamState, StreamStates
from ...ir import Node, Subgraph, Tensor
from ..build.passes import BIND_CHANNELS_LAST
from ..executor import TensorRtExecutor
from ..plan_source import PlanSource
from .kernel import Kernel, static_shape
from .rows import in_rows
from .stages import laid_out, settled_inputs, stages_of


@dataclass
class _OnStream:
    memory: driver.Memory
    graphs: GraphCache[tuple[Graph, Capture]]


class StagedExecutor:
    """Its device must be current for construction and for every call."""

    def __init__(
        self, subgraph: Subgraph, source: PlanSource, states: StreamStates, gpu: driver.Device
    ) -> None:
        self._gpu, self._states, self._stages = gpu, states, stages_of(subgraph)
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
        plain = StreamStates(uses_graphs=False)
        source = replace(source, forms=frozenset({BIND_CHANNELS_LAST}), is_stage=True)
        self._engines: dict[Subgraph, tuple[Subgraph, TensorRtExecutor]] = {}
        for before, stage in zip((None, *self._stages), self._stages, strict=False):
            if isinstance(stage, Subgraph):
                bound = in_rows(stage)
                settled = frozenset(bound.inputs[each] for each in settled_inputs(stage, before))
                executor = TensorRtExecutor(bound, replace(source, settled=settled), plain)
                executor.load(list(map(static_shape, bound.inputs)), gpu)
                self._engines[stage] = bound, executor
        self._offsets, self._workspace = laid_out(self._stages, self._given)
        self._size = self._workspace + max(e.workspace_bytes for e in self._launchers.values())

    def run(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], stream: int) -> None:
        if capture := call_context.current().capture:
            return self._record(capture, (*inputs, *outputs), stream)
        state = self._states.on(self._gpu.index, stream)
        with state.lock:
            self._run((*inputs, *outputs), state)

    def _run(self, buffers: tuple[Buffer, ...], state: StreamState) -> None:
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

    def _record(self, capture: Capture, buffers: Sequence[Buffer], stream: int) -> None:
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

        def placed(tensors: Sequence[Tensor], bound: Sequence[Tensor]) -> list[Buffer]:
            pairs = zip(tensors, map(static_shape, bound), strict=True)
            return [Buffer(places[each], shape, self._gpu.index) for each, shape in pairs]

        for stage in self._stages:
            if isinstance(stage, Subgraph):
                bound, executor = self._engines[stage]
                inputs = placed(stage.inputs, bound.inputs)
                executor.run(inputs, placed(stage.outputs, bound.outputs), stream)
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
