"""Reads the content of a small integer tensor as sizes.

Models compute shapes and slice bounds with tensor ops, from constants and the shapes of other
tensors. Replaying those ops on `Dim`s lets the op that uses the result join the same engine.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tvm_trt_runtime.ir import primitives as p

from . import ratios, sizes
from .constants import known_array
from .extract import walk_back
from .ratios import Inexact, Ratio
from .sizes import Dim, Shape
from .values import SizeVector, Unsupported, Value, not_constant

_LARGEST = 64


def _is_natural(size: Dim, depth: int = 6) -> bool:
    """Whether it is plain to see that the size is never negative."""
    if not isinstance(size, sizes.Formula):
        return not isinstance(size, int) or size >= 0
    sides = (depth > 0 and _is_natural(side, depth - 1) for side in (size.left, size.right))
    return size.operation != "sub" and (any(sides) if size.operation == "max" else all(sides))


def _truncating_divide(left: Dim, right: Dim) -> Dim:
    left_sign, right_sign = (1 - 2 * _less(side, 0) for side in (left, right))
    quotient = sizes.combine("floor_div", left * left_sign, right * right_sign)
    return quotient * left_sign * right_sign


def _less(left: Dim, right: Dim) -> Dim:
    if _is_natural(left) and isinstance(right, int) and right <= 0:
        return 0
    if _is_natural(right) and isinstance(left, int) and left < 0:
        return 1
    return sizes.is_less(left, right)


def _equal(left: Dim, right: Dim) -> Dim:
    below, above = _less(left, right), _less(right, left)
    return 0 if 1 in (below, above) else 1 - below - above


def _select(condition: Dim, if_one: Dim, if_zero: Dim) -> Dim:
    """Spots Relay's clamp of a slice bound, which would hide that a slice takes a whole axis."""
    if if_zero == 0 and condition == 1 - _less(0, if_one) and _is_natural(if_one):
        return 0
    return if_one if if_one == if_zero else sizes.choose(condition, if_one, if_zero)


_BINARY: dict[str, Callable[[Dim, Dim], Dim]] = {
    "add": lambda left, right: left + right,
    "sub": lambda left, right: left - right,
    "mul": lambda left, right: left * right,
    "floor_div": lambda left, right: sizes.combine("floor_div", left, right),
    "div": _truncating_divide,
    "max": sizes.maximum,
    "min": sizes.minimum,
    "and": sizes.minimum,
    "or": sizes.maximum,
    "equal": _equal,
    "less": _less,
    "greater": lambda left, right: _less(right, left),
}


def known_sizes(value: Value, what: str) -> Shape:
    """The elements in order. `what` names the tensor in the reason if they depend on data."""
    if value.needs_data:
        raise not_constant(what)
    replay = _Replay(what)
    try:
        # In order, since one size may follow from another through more ops than recursion allows.
        for producer in walk_back([value], lambda each: each.is_constant)[1]:
            replay.content(producer.outputs[0])
        found = [Ratio.of(each) for each in replay.content(value).reshape(-1)]
        if any(each.bottom != 1 for each in found):
            raise Inexact
    except Inexact:
        raise replay.refusal() from None
    return tuple(each.top for each in found)


def _is_exact(value: Value) -> bool:
    return "float" not in value.dtype


class _Replay:
    def __init__(self, what: str) -> None:
        self._what = what
        self._contents: dict[Value, np.ndarray] = {}

    def content(self, value: Value) -> np.ndarray:
        """An array of objects, each a `Dim`, or for floats what `Ratio.of` takes."""
        if value not in self._contents:
            shape = self._fixed(value.shape)
            self._contents[value] = np.array(self._compute(value, shape), object).reshape(shape)
        return self._contents[value]

    def _compute(self, value: Value, shape: list[int]) -> Any:
        producer = value.producer
        if value.is_constant:
            array = known_array(value, self._what)
            return array.astype(np.int64 if _is_exact(value) else np.float64).tolist()
        if producer is None or np.prod(shape) > _LARGEST:
            raise self.refusal()
        op = producer.op
        if isinstance(op, SizeVector):
            return op.sizes
        first, *rest = map(self.content, producer.inputs)
        is_exact = all(map(_is_exact, (value, *producer.inputs)))
        match op:
            case p.Cast("int32" | "int64") if not is_exact:
                return np.frompyfunc(lambda each: Ratio.of(each).truncated(), 1, 1)(first)
            case p.Unary(kind) | p.Binary(kind) if not is_exact:
                return np.frompyfunc(partial(ratios.apply, kind), len(rest) + 1, 1)(first, *rest)
            case p.Cast("bool") if is_exact:
                return 1 - np.frompyfunc(_equal, 2, 1)(first, 0)
            case p.Reshape() | p.Cast("int32" | "int64" | "float32"):
                return first
            case p.Broadcast():
                return np.broadcast_to(first, shape)
            case p.Transpose(order):
                return first.transpose(order)
            case p.Concat(axis):
                return np.concatenate([first, *rest], axis)
            case p.Gather("axis", axis):
                indices = self._fixed(tuple(rest[0].reshape(-1)))
                return first.take(np.array(indices, int), axis, mode="clip")
            case p.Scatter("elements") if value.rank == 1:
                changed = first.copy()
                changed[self._fixed(tuple(rest[0]))] = rest[1]
                return changed
            case p.Slice(steps):
                ranges = zip(self._fixed(tuple(rest[0])), steps, shape, strict=True)
                return first[np.ix_(*(start + step * np.arange(n) for start, step, n in ranges))]
            case p.Select() if is_exact:
                return np.frompyfunc(_select, 3, 1)(first, *rest)
            case p.Unary("not"):
                return 1 - first
            case p.Unary("neg"):
                return 0 - first
            case p.Binary(kind) if kind in _BINARY:
                return np.frompyfunc(_BINARY[kind], 2, 1)(first, *rest)
            case p.Reduce("max" | "min" as kind, axes):
                pick = _BINARY[kind] if is_exact else partial(ratios.apply, kind)
                for axis in axes:
                    first = np.frompyfunc(pick, 2, 1).reduce(first, axis, keepdims=True)
                return first
            case p.Reduce("sum" | "prod" as kind, axes) if is_exact:
                return getattr(first, kind)(axis=axes)
        raise self.refusal()

    def _fixed(self, shape: Shape) -> list[int]:
        if not sizes.is_static(shape):
            raise self.refusal()
        return [size for size in shape if isinstance(size, int)]

    def refusal(self) -> Unsupported:
        return not_constant(self._what)
