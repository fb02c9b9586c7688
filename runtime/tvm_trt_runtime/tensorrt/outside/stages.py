"""Cuts a subgraph at its kernels outside the engine, and lays out the tensors that cross a cut."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...buffers import ENGINE_ALIGNMENT
from ...ir import Node, Subgraph, Tensor, dtypes
from ...ir import primitives as p
from ...ir.dataflow import CHANNELS_LAST, Dataflow, is_relayout, kind
from .kernel import Kernel, static_shape

# A subgraph for an engine, or the node of a kernel.
Stage = Subgraph | Node


def stages_of(subgraph: Subgraph) -> list[Stage]:
    """Each node runs as early as it can, which gives the fewest engines. What costs nothing, or
    follows from weights, is repeated in each engine that needs it."""
    flow = Dataflow(subgraph)
    makers, nodes = flow.makers, [_reading_bytes(flow, node) for node in subgraph.nodes]
    # Engines have even levels, and kernels odd ones. What follows from weights has none.
    levels = dict.fromkeys(subgraph.inputs, 0)
    kernels: dict[int, list[Node]] = defaultdict(list)
    for node in nodes:
        known = [levels[each] for each in node.inputs if each in levels]
        if isinstance(node.op, Kernel):
            levels[node.outputs[0]] = level = max(known, default=0) + 1 | 1
            kernels[level].append(node)
        elif known:
            levels |= dict.fromkeys(node.outputs, max(known) + max(known) % 2)
    stored: dict[int, dict[Tensor, None]] = defaultdict(dict)

    def store(tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            if tensor in makers and not isinstance(makers[tensor].op, Kernel):
                stored[levels.get(tensor, 0)][tensor] = None

    store(subgraph.outputs)
    store(each for group in kernels.values() for node in group for each in node.inputs)
    stages: list[Stage] = []
    for level in range(max(levels.values(), default=0), -1, -1):
        stages += reversed(kernels[level])
        if outputs := tuple(stored[level]):
            needed, own = set(outputs), []
            for node in reversed(nodes):
                is_here = levels.get(node.outputs[0], level) == level or _is_free(node)
                if is_here and not needed.isdisjoint(node.outputs):
                    own.append(node)
                    needed.update(node.inputs)
            made = {each for node in own for each in node.outputs}
            read = (each for node in own[::-1] for each in node.inputs if not each.weight)
            inputs = tuple(dict.fromkeys(each for each in read if each not in made))
            store(inputs)
            stages.append(Subgraph(inputs, tuple(own[::-1]), outputs))
    return stages[::-1]


def _reading_bytes(flow: Dataflow, node: Node) -> Node:
    """A kernel reads a reshaped tensor as it was, which an engine would otherwise store twice."""
    if not isinstance(node.op, Kernel):
        return node
    sources = (flow.origin(each, lambda maker: kind(maker) == "reshape") for each in node.inputs)
    return replace(node, inputs=tuple(sources))


def _is_free(node: Node) -> bool:
    if node.op == p.Transpose(CHANNELS_LAST):
        # An image is stored so.
        return False
    is_widening = node.op == p.Cast("float32") and node.inputs[0].dtype == "float16"
    return is_widening or is_relayout(node) or isinstance(node.op, p.Slice | p.Dequantize)


def settled_inputs(stage: Subgraph, before: Stage | None) -> list[int]:
    """Those that are in memory before the engine's first kernel can start."""
    if not (isinstance(before, Node) and isinstance(before.op, Kernel) and before.op.takes_turns):
        return []
    return [index for index, each in enumerate(stage.inputs) if each not in before.outputs]


def laid_out(stages: Sequence[Stage], given: Iterable[Tensor]) -> tuple[dict[Tensor, int], int]:
    """The offset of each result that is not `given`, and the size of the memory for all."""
    outside = set(given)
    last_uses = {each: stage for stage in stages for each in (*stage.outputs, *stage.inputs)}
    offsets: dict[Tensor, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    end = 0
    for stage in stages:
        for tensor in (each for each in stage.outputs if each not in outside):
            if not free[room := _room(tensor)]:
                free[room], end = [end], end + room
            offsets[tensor] = free[room].pop()
        for tensor in dict.fromkeys(stage.inputs):
            if tensor in offsets and last_uses[tensor] is stage:
                free[_room(tensor)].append(offsets[tensor])
    return offsets, end


def _room(tensor: Tensor) -> int:
    size = math.prod(static_shape(tensor)) * dtypes.to_numpy(tensor.dtype).itemsize
    return (size // ENGINE_ALIGNMENT + 1) * ENGINE_ALIGNMENT
