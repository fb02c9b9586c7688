"""Finds the first node of a partition whose result is off, against its float32 compilation."""

import bisect
import functools
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tvm_trt_runtime.buffers import Buffer, Executor
from tvm_trt_runtime.ir import Node, Subgraph, Tensor
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.attention import Attention
from tvm_trt_runtime.ir.dataflow import Dataflow, floats, kind
from tvm_trt_runtime.ir.dtypes import to_numpy
from tvm_trt_runtime.ir.rewriter import pruned
from tvm_trt_runtime.reference.executor import ReferenceExecutor, read_buffer

from ..observing.tracing import Tracer
from .difference import relative_error
from .result import Divergence, Range

# Half of the value at which float16 masks saturate.
_MASKED = -1e4


class Call(NamedTuple):
    subgraph: Subgraph
    inputs: list[np.ndarray]


class Recorder:
    """An executor that notes each call in `calls`, and has another one serve it."""

    def __init__(self, subgraph: Subgraph, executor: Executor, calls: list[Call]) -> None:
        self._subgraph, self._executor, self._calls = subgraph, executor, calls

    def run(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], stream: int) -> None:
        pairs = zip(inputs, self._subgraph.inputs, strict=True)
        arrays = [read_buffer(buffer, tensor.dtype, stream).copy() for buffer, tensor in pairs]
        self._calls.append(Call(self._subgraph, arrays))
        self._executor.run(inputs, outputs, stream)


def locate_by_tracing(exact: Call, compiled: Call, tolerance: float) -> Divergence | None:
    """Runs both in step. An error that dies out before the outputs is not the one to report."""
    counterparts = _counterparts(exact.subgraph, compiled.subgraph)
    masked = _masked_scores(exact.subgraph)
    trace = Tracer(exact.subgraph).trace(exact.inputs)
    found: dict[Node, Divergence | None] = {}
    reached: Node | None = None
    expected: Mapping[Tensor, np.ndarray] = {}
    for node, values in Tracer(compiled.subgraph).trace(compiled.inputs):
        twin = counterparts.get(node)
        if twin is None or (twin in found and twin is not reached):
            continue
        while reached is not twin:
            reached, expected = next(trace)
            found.setdefault(reached, None)
        results = [values[tensor] for tensor in node.outputs]
        found[twin] = _divergence(twin, expected, results, tolerance, twin.outputs[0] in masked)
    checked = set(counterparts.values())
    suspects, first = set(exact.subgraph.outputs), None
    for node in reversed(exact.subgraph.nodes):
        if not suspects.isdisjoint(node.outputs) and (found.get(node) or node not in checked):
            suspects.update(node.inputs)
            first = found.get(node) or first
    return first


def locate_by_bisection(
    exact: Call, compiled: Call, tolerance: float, make: Callable[[Subgraph], Executor]
) -> Divergence | None:
    """For an executor that shows only outputs: it runs the partition up to one node at a time."""
    masked = _masked_scores(exact.subgraph)
    counterparts = _counterparts(exact.subgraph, compiled.subgraph)
    pairs = [pair for pair in counterparts.items() if floats(pair[0].outputs)]

    def up_to(call: Call, outputs: Sequence[Tensor]) -> Subgraph:
        whole = call.subgraph
        return pruned(Subgraph(whole.inputs, whole.nodes, tuple(outputs), whole.bounds))

    @functools.cache
    def divergence(index: int) -> Divergence | None:
        node, twin = pairs[index]
        shown = [tensor for tensor in (*twin.outputs, *twin.inputs) if not tensor.weight]
        arrays = ReferenceExecutor(up_to(exact, shown)).evaluate(exact.inputs)
        expected = dict(zip(shown, arrays, strict=True))
        results = [
            np.empty(expected[theirs].shape, to_numpy(ours.dtype))
            for ours, theirs in zip(node.outputs, twin.outputs, strict=True)
        ]
        make(up_to(compiled, node.outputs)).run(_buffers(compiled.inputs), _buffers(results), 0)
        return _divergence(twin, expected, results, tolerance, twin.outputs[0] in masked)

    # Each step goes back to an operand that is off, so branches that are right cannot mislead it.
    flow, index_of = Dataflow(compiled.subgraph), {node: i for i, (node, _) in enumerate(pairs)}

    def nearest(tensors: Sequence[Tensor]) -> list[int]:
        makers = [flow.makers[each] for each in floats(tensors) if each in flow.makers]
        return [
            index
            for maker in makers
            for index in ([index_of[maker]] if maker in index_of else nearest(maker.inputs))
        ]

    best, candidates = None, nearest(compiled.subgraph.outputs)
    while (start := next(filter(divergence, candidates), None)) is not None:
        path = [start]
        while earlier := nearest(pairs[path[-1]][0].inputs):
            path.append(max(earlier))
        best = path[bisect.bisect_left(path, True, 1, key=lambda i: not divergence(i)) - 1]
        candidates = nearest(pairs[best][0].inputs)
    return None if best is None else divergence(best)


def _buffers(arrays: Sequence[np.ndarray]) -> list[Buffer]:
    return [Buffer(array.ctypes.data, array.shape, None) for array in arrays]


def _divergence(
    node: Node,
    expected: Mapping[Tensor, np.ndarray],
    results: Sequence[np.ndarray],
    tolerance: float,
    is_masked: bool,
) -> Divergence | None:
    for tensor, actual in zip(node.outputs, results, strict=True):
        error = relative_error(actual, expected[tensor], _MASKED if is_masked else None)
        if error > tolerance:
            operands = (t.weight.data if t.weight else expected[t] for t in floats(node.inputs))
            ranges = tuple(map(Range.of, operands)), Range.of(expected[tensor]), Range.of(actual)
            return Divergence(node.sources, kind(node), error, *ranges)
    return None


def _masked_scores(subgraph: Subgraph) -> set[Tensor]:
    flow = Dataflow(subgraph)
    starts = (node.outputs[0] for node in Attention(flow).masks())
    return flow.downstream(starts, lambda node: kind(node) != "softmax")


def _counterparts(exact: Subgraph, compiled: Subgraph) -> dict[Node, Node]:
    """For the nodes of `compiled` that passes did not add, those that they stand for."""
    twins, flow = _by_identity(exact), Dataflow(compiled)

    def last_of(node: Node) -> Node:
        """A matmul that adds up in float32 ends with a cast, which is where it overflows."""
        users = flow.users[node.outputs[0]] if isinstance(node.op, p.MatMul) else []
        casts = (user for user in users if kind(user) == "cast" and user.sources == node.sources)
        return next((cast for cast in casts if floats(cast.outputs)), node)

    nodes = _by_identity(compiled)
    return {last_of(node): twins[key] for key, node in nodes.items() if key in twins}


def _by_identity(subgraph: Subgraph) -> dict[Hashable, Node]:
    counts: Counter[Hashable] = Counter()
    nodes: dict[Hashable, Node] = {}
    for node in subgraph.nodes:
        if kind(node) != "cast":
            key = node.sources, kind(node), node.outputs[0].shape, node.outputs[0].name
            counts[key] += 1
            nodes[key, counts[key]] = node
    return nodes
