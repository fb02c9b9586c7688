"""Ops that create, reshape, slice, join and pad tensors."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm.relax import op

from .pointwise import add, scaled
from .site import Site, converter, is_size, is_static, rank_of, shape_of
from .symbols import Refused


@converter("alias", "clone", "detach", "lift_fresh_copy", "_to_copy", "convert_element_type")
@converter("scalar_tensor", "float")
def cast(at: Site, x: Any, *_: Any) -> Any:
    return at.tensor(x)


@converter("full", "full_like", "fill", "copy")
def fill(at: Site, _like: Any, value: Any, *_: Any) -> Any:
    return at.broadcast(at.tensor(value), at.shape)


@converter("empty", "empty_strided", "empty_permuted")
def empty(at: Site, *_: Any) -> Any:
    return op.zeros(at.shape, at.dtype)


@converter("arange.start_step")
def arange(at: Site, start: Any, _end: Any, step: Any, *_: Any) -> Any:
    (length,) = at.shape
    if isinstance(length, int) and all(isinstance(each, int | float) for each in (start, step)):
        return at.tensor(start + step * np.arange(length))
    steps = scaled(at, at.arange(length), step)
    return steps if is_size(start, 0) else add(at, steps, start)


@converter("view.default", "_unsafe_view", "squeeze", "unsqueeze")
def reshape(at: Site, x: Any, *_: Any) -> Any:
    return at.reshape(x, at.shape)


@converter("expand")
def expand(at: Site, x: Any, *_: Any) -> Any:
    return at.broadcast(x, at.shape)


@converter("permute")
def permute(at: Site, x: Any, axes: Sequence[int]) -> Any:
    return at.permute(x, [axis % len(axes) for axis in axes])


@converter("flip")
def flip(at: Site, x: Any, axes: Sequence[int]) -> Any:
    for axis in axes if at.shape else ():
        x = op.flip(x, axis % len(at.shape))
    return x


@converter("repeat")
def repeat(at: Site, x: Any, counts: Sequence[Any]) -> Any:
    if is_static(counts) and all(counts):
        return op.tile(x, list(counts))
    sizes = [1] * (len(counts) - rank_of(x)) + shape_of(x)
    spread = at.reshape(x, [each for size in sizes for each in (1, size)])
    pairs = zip(counts, sizes, strict=True)
    return at.reshape(at.broadcast(spread, [each for pair in pairs for each in pair]), at.shape)


@converter("cat")
def concatenate(at: Site, tensors: Sequence[Any], axis: int) -> Any:
    # PyTorch skips a tensor of shape [0] whatever the rank of the others.
    parts = [at.tensor(x) for x in tensors if not any(is_size(n, 0) for n in shape_of(x))]
    if len(parts) > 1:
        return op.concat(parts, axis % len(at.shape))
    return parts[0] if parts else empty(at)


@converter("slice.Tensor")
def slice_(at: Site, x: Any, axis: int, start: Any, _end: Any, step: Any) -> Any:
    first = 0 if start is None else at.symbols.position(start, shape_of(x)[axis])
    return at.narrow(x, axis, first, at.shape[axis], step)


@converter("select.int")
def select(at: Site, x: Any, axis: int, index: Any) -> Any:
    first = at.symbols.position(index, shape_of(x)[axis])
    return at.reshape(at.narrow(x, axis, first, 1), at.shape)


@converter("split_with_sizes")
def split(at: Site, x: Any, lengths: Sequence[Any], axis: int) -> list[Any]:
    starts = itertools.accumulate(lengths, initial=0)
    return [at.narrow(x, axis, *each) for each in zip(starts, lengths, strict=False)]


@converter("slice_scatter")
def slice_scatter(at: Site, x: Any, part: Any, axis: int, start: Any, _end: Any, step: Any) -> Any:
    size, length = at.shape[axis], shape_of(part)[axis]
    if is_size(length, 0):
        return x
    first = 0 if start is None else at.symbols.position(start, size)
    if is_size(step, 1):
        rest = at.symbols.simplify(size - first - length)
        parts = [at.narrow(x, axis, 0, first), part, at.narrow(x, axis, first + length, rest)]
        return concatenate(at, parts, axis)
    positions = op.multiply(at.arange(length), at.tensor(step, "int64"))
    positions = op.add(positions, at.tensor(first, "int64"))
    column = at.reshape(positions, [length] + [1] * (rank_of(x) - 1 - axis % rank_of(x)))
    return op.scatter_elements(x, at.broadcast(column, shape_of(part)), at.tensor(part), axis)


@converter("constant_pad_nd")
def constant_pad(at: Site, x: Any, widths: Sequence[Any], value: Any) -> Any:
    return pad(at, x, widths, "constant", value)


@converter("pad")
def pad(at: Site, x: Any, widths: Sequence[Any], mode: str, value: Any) -> Any:
    """`widths` are pairs, from the last axis backwards."""
    value = 0 if value is None else value
    pairs = list(zip(widths[::2], widths[1::2], strict=True))
    if is_static(widths) and isinstance(value, int | float):
        if mode == "circular":
            # In this mode alone, PyTorch crops first.
            for axis, (before, after) in enumerate(pairs, 1):
                length = shape_of(x)[-axis] + min(before, 0) + min(after, 0)
                x = at.narrow(x, -axis, max(-before, 0), at.symbols.simplify(length))
            pairs = [(max(before, 0), max(after, 0)) for before, after in pairs]
        ordered = [(0, 0)] * (rank_of(x) - len(pairs)) + pairs[::-1]
        return op.nn.pad(x, [width for pair in ordered for width in pair], mode, float(value))
    if mode != "constant":
        raise Refused(f"the widths of {mode} padding must be static")
    for axis, (before, after) in zip(reversed(range(rank_of(x))), pairs, strict=False):
        shape = shape_of(x)
        (crop, before), (_, after) = at.symbols.signed_parts(before), at.symbols.signed_parts(after)
        borders = [
            at.broadcast(at.tensor(value), [*shape[:axis], width, *shape[axis + 1 :]])
            for width in (before, after)
        ]
        padded = at.emit(concatenate(at, [borders[0], x, borders[1]], axis))
        x = at.narrow(padded, axis, crop, at.shape[axis])
    return x
