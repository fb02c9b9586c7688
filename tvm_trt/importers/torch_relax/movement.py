"""Ops that create, reshape, slice, join and pad tensors."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tvm
from tvm.relax import op

from tvm_trt_runtime.ir.sizes import ceil_div, is_static, maximum, minimum

from ...lowering import Dim, Shape, Unsupported
from ..relax_graph import Tensor
from .pointwise import add, scaled
from .site import Site, converter, narrow
from .symbols import expression_of


@converter("alias", "clone", "detach", "lift_fresh_copy", "_to_copy", "convert_element_type")
@converter("scalar_tensor", "float")
def cast(at: Site, x: Any, *_: Any) -> Tensor:
    return at.tensor(x)


@converter("full", "full_like", "fill", "copy")
def fill(at: Site, _like: Any, value: Any, *_: Any) -> Tensor:
    return at.tensor(value).expand(at.shape)


@converter("empty", "empty_strided", "empty_permuted")
def empty(at: Site, *_: Any) -> Tensor:
    return at.graph.call(op.zeros, at.shape, at.dtype)


@converter("arange.start_step")
def arange(at: Site, start: Any, _end: Any, step: Any, *_: Any) -> Any:
    (length,) = at.shape
    if isinstance(length, int) and all(isinstance(each, int | float) for each in (start, step)):
        # For integers, PyTorch truncates both first.
        start, step = map(int, (start, step)) if "int" in at.dtype else (start, step)
        return at.tensor(start + step * np.arange(length))
    steps = scaled(at, at.arange(length), step)
    return steps if start == 0 else add(at, steps, start)


@converter("view.default", "_unsafe_view", "squeeze", "unsqueeze")
def reshape(at: Site, x: Tensor, *_: Any) -> Tensor:
    return x.reshape(at.shape)


@converter("expand")
def expand(at: Site, x: Tensor, *_: Any) -> Tensor:
    return x.expand(at.shape)


@converter("permute")
def permute(at: Site, x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.permute(axes)


@converter("flip")
def flip(at: Site, x: Tensor, axes: Sequence[int]) -> Tensor:
    for axis in axes if x.rank else ():
        x = x.apply(op.flip, x.axis(axis))
    return x


@converter("repeat")
def repeat(at: Site, x: Tensor, counts: Shape) -> Tensor:
    return x.tile(counts)


@converter("cat")
def concatenate(at: Site, tensors: Sequence[Tensor], axis: int) -> Tensor:
    # PyTorch skips a tensor of shape [0] whatever the rank of the others.
    parts = [at.tensor(x) for x in tensors if 0 not in x.shape]
    return at.graph.concat(parts, axis) if parts else empty(at)


@converter("slice.Tensor")
def slice_(at: Site, x: Tensor, axis: int, start: Dim | None, end: Dim | None, step: Dim) -> Tensor:
    size, first = x.shape[axis], at.symbols.position(start or 0, x.shape[axis])
    if end is None or at.symbols.knows(expression_of(at.examples[0].shape[axis])):
        return narrow(x, axis, first, at.shape[axis], step)
    # PyTorch gives the length a new symbol if it cannot tell whether the end is within the axis.
    span = minimum(at.symbols.position(end, size), size) - first
    return narrow(x, axis, first, ceil_div(maximum(span, 0), step), step)


@converter("select.int")
def select(at: Site, x: Tensor, axis: int, index: Dim) -> Tensor:
    return narrow(x, axis, at.symbols.position(index, x.shape[axis]), 1).reshape(at.shape)


@converter("split_with_sizes")
def split(at: Site, x: Tensor, lengths: Shape, axis: int) -> list[Tensor]:
    starts = itertools.accumulate(lengths, initial=0)
    return [narrow(x, axis, *each) for each in zip(starts, lengths, strict=False)]


@converter("slice_scatter")
def slice_scatter(at: Site, x: Tensor, part: Tensor, axis: int, *bounds: Any) -> Tensor:
    (start, _end, step), size, length = bounds, at.shape[axis], part.shape[axis]
    if length == 0:
        return x
    first = at.symbols.position(start or 0, size)
    if step == 1:
        rest = at.graph.sizes.simplify(size - first - length)
        parts = [narrow(x, axis, 0, first), part, narrow(x, axis, first + length, rest)]
        return concatenate(at, parts, axis)
    positions = (at.arange(length) * step + first).along(x.axis(axis), x.rank)
    return x.apply(op.scatter_elements, positions.expand(part.shape), at.tensor(part), axis)


@converter("constant_pad_nd")
def constant_pad(at: Site, x: Tensor, widths: Shape, value: Any) -> Tensor:
    return pad(at, x, widths, "constant", value)


@converter("pad")
def pad(at: Site, x: Tensor, widths: Sequence[Any], mode: str, value: Any) -> Tensor:
    """`widths` are pairs, from the last axis backwards."""
    value = 0 if value is None else value
    pairs = list(zip(widths[::2], widths[1::2], strict=True))
    if is_static(widths) and isinstance(value, int | float):
        if mode == "circular":
            # In this mode alone, PyTorch crops first.
            for axis, (before, after) in enumerate(pairs, 1):
                length = x.shape[-axis] + min(before, 0) + min(after, 0)
                x = narrow(x, -axis, max(-before, 0), length)
            pairs = [(max(before, 0), max(after, 0)) for before, after in pairs]
        ordered = [(0, 0)] * (x.rank - len(pairs)) + pairs[::-1]
        return x.apply(op.nn.pad, [width for pair in ordered for width in pair], mode, float(value))
    if mode == "circular":
        raise Unsupported("the widths of circular padding must be static")
    for axis, pair in zip(reversed(range(x.rank)), pairs, strict=False):
        if mode != "constant":
            places, last = at.arange(at.shape[axis]) - pair[0], x.shape[axis] - 1
            places = -abs(abs(places) - last) + last if mode == "reflect" else places
            x = x.take(places.clamp(0, last), axis)
            continue
        (crop, before), (_, after) = map(at.symbols.signed_parts, pair)
        x = narrow(x.bordered(axis, before, after, at.tensor(value)), axis, crop, at.shape[axis])
    return x


@converter("_assert_async")
def assertion(at: Site, condition: Tensor, message: str = "Assertion Failed") -> None:
    holds = condition.cast("bool").reshape([]).expr
    at.graph.bind(op.assert_op(holds, [tvm.ir.StringImm(message)], format="{}"))
