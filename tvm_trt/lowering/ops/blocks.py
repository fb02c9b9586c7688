"""Moves blocks of elements between the spatial axes and the channels or the batch."""

from collections.abc import Sequence

from .. import sizes
from ..builder import GraphBuilder
from ..sizes import Dim
from ..values import Value
from .pad import pad
from .rearrange import regroup


def depth_to_space(graph: GraphBuilder, data: Value, block: int, mode: str) -> Value:
    """On (..., C, H, W). The channel varies slowest in mode "CRD", and fastest in "DCR"."""
    *batch, depth, height, width = data.shape
    channels = depth // (block * block)
    depths = (channels, block, block) if mode == "CRD" else (block, block, channels)
    channel, row, column = (1, 2, 3) if mode == "CRD" else (3, 1, 2)
    factors = (sizes.product(batch), *depths, height, width)
    moved = regroup(graph, data, factors, [[0], [channel], [4, row], [5, column]])
    return graph.reshape(moved, (*batch, *moved.shape[1:]))


def space_to_depth(graph: GraphBuilder, data: Value, block: int) -> Value:
    """On (N, C, H, W). The inverse of mode "DCR"."""
    batch, channels, height, width = data.shape
    factors = (batch, channels, height // block, block, width // block, block)
    return regroup(graph, data, factors, [[0], [3, 5, 1], [2], [4]])


def space_to_batch(
    graph: GraphBuilder,
    data: Value,
    blocks: Sequence[int],
    widths: Sequence[tuple[Dim, Dim]],
    fill: float,
) -> Value:
    """The spatial axes follow the batch, and are padded first."""
    count = len(blocks)
    data = pad(graph, data, _spatial_only(data, widths), fill=fill)
    spatial, rest = data.shape[1 : count + 1], data.shape[count + 1 :]
    split = [n for size, block in zip(spatial, blocks, strict=True) for n in (size // block, block)]
    groups = [[*range(2, 2 * count + 1, 2), 0], *([axis] for axis in range(1, 2 * count + 2, 2))]
    moved = regroup(graph, data, (data.shape[0], *split, sizes.product(rest)), groups)
    return graph.reshape(moved, (*moved.shape[:-1], *rest))


def batch_to_space(
    graph: GraphBuilder, data: Value, blocks: Sequence[int], crops: Sequence[tuple[Dim, Dim]]
) -> Value:
    """The inverse of `space_to_batch`."""
    count = len(blocks)
    spatial, rest = data.shape[1 : count + 1], data.shape[count + 1 :]
    factors = (*blocks, data.shape[0] // sizes.product(blocks), *spatial, sizes.product(rest))
    groups = [[count], *([count + 1 + axis, axis] for axis in range(count)), [2 * count + 1]]
    moved = regroup(graph, data, factors, groups)
    moved = graph.reshape(moved, (*moved.shape[:-1], *rest))
    return pad(graph, moved, _spatial_only(moved, [(-lead, -trail) for lead, trail in crops]))


def _spatial_only(data: Value, widths: Sequence[tuple[Dim, Dim]]) -> list[tuple[Dim, Dim]]:
    return [(0, 0), *widths, *[(0, 0)] * (data.rank - 1 - len(widths))]
