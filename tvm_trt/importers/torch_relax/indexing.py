"""Ops that read or write the elements that a tensor of indices or a mask picks."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import tvm
from tvm.relax import op

from .site import Site, converter, dtype_of, rank_of, shape_of
from .symbols import Refused

_REDUCTIONS = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min"}


@converter("embedding")
def embedding(at: Site, table: Any, indices: Any, *_: Any) -> Any:
    return op.take(table, indices, 0)


@converter("index_select")
def index_select(at: Site, x: Any, axis: int, indices: Any) -> Any:
    return at.reshape(op.take(x, indices, axis % rank_of(x)), at.shape) if rank_of(x) else x


@converter("gather")
def gather(at: Site, x: Any, axis: int, indices: Any, _sparse_grad: bool) -> Any:
    axis %= rank_of(x)
    # PyTorch lets the indices be shorter than the data on the other axes.
    for other, length in enumerate(shape_of(indices)):
        x = x if other == axis else at.narrow(x, other, 0, length)
    return op.gather_elements(x, indices, axis)


@converter("scatter.src", "scatter.value")
def scatter(at: Site, x: Any, axis: int, indices: Any, source: Any, how: str = "update") -> Any:
    source = at.tensor(source)
    for other, length in enumerate(shape_of(indices) if rank_of(source) else ()):
        source = at.narrow(source, other, 0, length)
    source = at.broadcast(source, shape_of(indices))
    return op.scatter_elements(x, indices, source, axis % rank_of(x), how)


@converter("scatter_add")
def scatter_add(at: Site, x: Any, axis: int, indices: Any, source: Any) -> Any:
    return scatter(at, x, axis, indices, source, "add")


@converter("scatter_reduce.two")
def scatter_reduce(
    at: Site, x: Any, axis: int, indices: Any, source: Any, how: str, include_self: bool
) -> Any:
    if how not in _REDUCTIONS or not include_self:
        raise Refused("only sum, prod, amax and amin with include_self are supported")
    return scatter(at, x, axis, indices, source, _REDUCTIONS[how])


@converter("nonzero")
def nonzero(at: Site, x: Any) -> Any:
    return op.permute_dims(_positions(at, x), [1, 0])


@converter("masked_select")
def masked_select(at: Site, x: Any, mask: Any) -> Any:
    mask = at.emit(op.logical_and(mask, op.ones(shape_of(x), "bool")))
    return index(at, at.broadcast(x, shape_of(mask)), [mask])


@converter("masked_scatter")
def masked_scatter(at: Site, x: Any, mask: Any, source: Any) -> Any:
    """The place of an element in `source` is its rank in the mask, so no size depends on data."""
    mask = at.broadcast(mask, at.shape)
    flags = at.tensor(at.reshape(mask, [math.prod(at.shape)]), "int64")
    # Where the mask is false this reads a leading zero, which an empty source has too.
    ranks = op.multiply(op.cumsum(flags, 0, "int64"), flags)
    values = op.concat([op.zeros([1], at.dtype), at.reshape(source, [math.prod(shape_of(source))])])
    return op.where(mask, at.reshape(op.take(values, ranks, 0), at.shape), x)


@converter("index.Tensor", "_unsafe_index.Tensor")
def index(at: Site, x: Any, indices: Sequence[Any]) -> Any:
    picked = _Selection(at, x, indices)
    return op.take(picked.rows, picked.positions, picked.axis)


@converter("index_put", "_unsafe_index_put")
def index_put(at: Site, x: Any, indices: Sequence[Any], values: Any, accumulate: bool) -> Any:
    values = at.tensor(values)
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    if len(given) == 1 and dtype_of(given[0][1]) == "bool" and not rank_of(values):
        # With no list of positions, no size depends on data.
        ((axis, mask),) = given
        mask = at.reshape(mask, shape_of(mask) + [1] * (rank_of(x) - axis - rank_of(mask)))
        return op.where(mask, op.add(x, values) if accumulate else values, x)
    picked = _Selection(at, x, indices)
    rows, axis, count = picked.rows, picked.axis, shape_of(picked.positions)
    before, after = shape_of(rows)[:axis], shape_of(rows)[axis + 1 :]
    shape = [*before, *count, *after]
    values = at.broadcast(at.reshape(values, shape_of(values)[-len(shape) :]), shape)
    flat = [*before, math.prod(count), *after]
    positions = at.broadcast(at.reshape(picked.positions, [flat[axis]] + [1] * len(after)), flat)
    how = "add" if accumulate else "update"
    return picked.restore(op.scatter_elements(rows, positions, at.reshape(values, flat), axis, how))


@converter("diagonal")
def diagonal(at: Site, x: Any, offset: int, first: int, second: int) -> Any:
    first, second = first % rank_of(x), second % rank_of(x)
    others = [axis for axis in range(rank_of(x)) if axis not in (first, second)]
    height, width = shape_of(x)[first], shape_of(x)[second]
    flat = at.reshape(at.permute(x, [*others, first, second]), [*at.shape[:-1], height * width])
    return at.narrow(flat, -1, offset if offset >= 0 else -offset * width, at.shape[-1], width + 1)


@converter("unfold")
def unfold(at: Site, x: Any, axis: int, size: Any, step: Any) -> Any:
    axis %= rank_of(x)
    starts = op.multiply(at.arange(at.shape[axis]), at.tensor(step, "int64"))
    windows = op.take(x, op.add(op.expand_dims(starts, 1), at.arange(size)), axis)
    return at.permute(windows, [*range(axis + 1), *range(axis + 2, rank_of(x) + 1), axis + 1])


class _Selection:
    """NumPy's advanced indexing, as `positions` along one `axis` of `rows`."""

    def __init__(self, at: Site, x: Any, indices: Sequence[Any]) -> None:
        self._at, shape = at, shape_of(x)
        by_axis = _indices_by_axis(at, shape, indices)
        axes = list(by_axis)
        others = [axis for axis in range(len(shape)) if axis not in axes]
        # The result has the axes of the indices in place if they are adjacent, or else in front.
        self.axis = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        self._order = [*others[: self.axis], *axes, *others[self.axis :]]
        self._shape = [shape[axis] for axis in self._order]
        merged = [shape[axis] for axis in others]
        merged.insert(self.axis, math.prod(shape[axis] for axis in axes))
        self.rows = at.reshape(at.permute(x, self._order), merged)

        def fold(positions: Any, axis: int) -> Any:
            return op.add(op.multiply(positions, at.tensor(shape[axis], "int64")), by_axis[axis])

        self.positions = at.emit(functools.reduce(fold, axes[1:], by_axis[axes[0]]))

    def restore(self, rows: Any) -> Any:
        inverse = [self._order.index(axis) for axis in range(len(self._order))]
        return self._at.permute(self._at.reshape(rows, self._shape), inverse)


def _indices_by_axis(at: Site, shape: Sequence[Any], indices: Sequence[Any]) -> dict[int, Any]:
    """No index is negative. A mask gives an index for each of its axes."""
    found, axis = {}, 0
    for each in indices:
        if each is None:
            axis += 1
        elif dtype_of(each) in ("bool", "uint8"):
            positions = _positions(at, each)
            for row in range(rank_of(each)):
                found[axis] = at.emit(op.squeeze(at.narrow(positions, 0, row, 1), [0]))
                axis += 1
        else:
            each = at.tensor(each, "int64")
            from_end = op.add(each, at.tensor(shape[axis], "int64"))
            found[axis] = at.emit(op.where(op.less(each, at.tensor(0, "int64")), from_end, each))
            axis += 1
    return found


def _positions(at: Site, x: Any) -> Any:
    """The indices of the elements that are not zero, with a row for each axis."""
    return at.with_shape(at.emit(op.nonzero(x)), [rank_of(x), tvm.ir.Var("count", "int64")])
