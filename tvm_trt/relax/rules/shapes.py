"""Rules for the ops that rearrange or repeat all the elements of their operands."""

from typing import Any

from tvm.ir import prim

from ...lowering import Call, GraphBuilder, Unsupported, Value
from ...lowering.ops import blocks, rearrange
from .table import rule

_NOT_A_LAYOUT = "the map does more than reorder axes and cut them into blocks"


@rule("reshape", limits="a shape that only TVM knows")
def reshape(graph: GraphBuilder, call: Call) -> Value:
    return graph.reshape(call.tensor(0), call.dims(1, "the shape"))


@rule("broadcast_to", limits="a shape that only TVM knows")
def broadcast_to(graph: GraphBuilder, call: Call) -> Value:
    return graph.broadcast_to(call.tensor(0), call.dims(1, "the shape"))


@rule("flatten")
def flatten(graph: GraphBuilder, call: Call) -> Value:
    return rearrange.flatten(graph, call.tensor(0))


@rule("expand_dims")
def expand_dims(graph: GraphBuilder, call: Call) -> Value:
    return graph.unsqueeze(call.tensor(0), *call.attrs.axis)


@rule("squeeze", limits="dynamic sizes with no axis named")
def squeeze(graph: GraphBuilder, call: Call) -> Value:
    return rearrange.squeeze(graph, call.tensor(0), call.attrs.axis)


@rule("tile")
def tile(graph: GraphBuilder, call: Call) -> Value:
    return rearrange.tile(graph, call.tensor(0), call.attrs.repeats)


@rule("meshgrid", limits="indexing xy with the first two vectors of different lengths")
def meshgrid(graph: GraphBuilder, call: Call) -> list[Value]:
    vectors = call.tensors(0)
    if call.attrs.indexing == "xy" and len({vector.shape for vector in vectors[:2]}) > 1:
        raise Unsupported("TVM declares the shape of indexing ij for indexing xy")
    return rearrange.meshgrid(graph, vectors, call.attrs.indexing)


@rule("nn.pixel_shuffle")
def pixel_shuffle(graph: GraphBuilder, call: Call) -> Value:
    return blocks.depth_to_space(graph, call.tensor(0), call.attrs.upscale_factor, "CRD")


@rule("layout_transform", limits="a map that does more than reorder axes and cut them into blocks")
def layout_transform(graph: GraphBuilder, call: Call) -> Value:
    index_map = call.attrs.index_map
    letters = {index: chr(ord("A") + n) for n, index in enumerate(index_map.initial_indices)}
    blocks_of: dict[type, dict[str, int]] = {prim.FloorDiv: {}, prim.FloorMod: {}}
    target = "".join(_axis_name(index, letters, blocks_of) for index in index_map.final_indices)
    if blocks_of[prim.FloorDiv] != blocks_of[prim.FloorMod]:
        raise Unsupported(_NOT_A_LAYOUT)
    source, fill = "".join(letters.values()), call.attrs.pad_value or 0
    return rearrange.change_layout(graph, call.tensor(0), source, target, fill)


def _axis_name(index: Any, letters: dict[Any, str], blocks_of: dict[type, dict[str, int]]) -> str:
    """`i` and `i // 4` are "A", and `i % 4` is "4a". The block is noted in `blocks_of`."""
    if index in letters:
        return letters[index]
    if (
        type(index) not in blocks_of
        or index.a not in letters
        or not isinstance(index.b, prim.IntImm)
    ):
        raise Unsupported(_NOT_A_LAYOUT)
    letter = letters[index.a]
    blocks_of[type(index)][letter] = index.b.value
    return letter if isinstance(index, prim.FloorDiv) else f"{index.b.value}{letter.lower()}"
