"""Reads the content of a small integer tensor as sizes.

Models compute shapes and slice bounds with tensor ops, from constants and the shapes of other
tensors. Replaying those ops on `Dim`s lets the op that uses the result join the same engine.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tvm_trt_runtime.subgraph import primitives as p

from . import sizes
from .constants import known_array
from .sizes import Dim, Shape
from .values import SizeVector, Unsupported, Value

_LARGEST = 64


def _truncating_divide(left: Dim, right: Dim) -> Dim:
    if isinstance(left, sizes.Symbol) and isinstance(right, int) and right > 0:
        return left // right
    signs = [1 - 2 * sizes.is_less(side, 0) for side in (left, right)]
    return (left * signs[0]) // (right * signs[1]) * signs[0] * signs[1]


def _less(left: Dim, right: Dim) -> Dim:
    return (
        0
        if _is_natural(left) and isinstance(right, int) and right <= 0
        else sizes.is_less(left, right)
    )


def _equal(left: Dim, right: Dim) -> Dim:
    for size, other in ((left, right), (right, left)):
        if _is_natural(size) and isinstance(other, int) and other < 0:
            return 0
    return sizes.is_equal(left, right)


def _is_natural(size: Dim) -> bool:
    return isinstance(size, sizes.Symbol)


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
        raise Unsupported(f"{what} is known only at run time")
    return tuple(_Replay(what).content(value).reshape(-1))


class _Replay:
    def __init__(self, what: str) -> None:
        self._what = what
        self._contents: dict[Value, np.ndarray] = {}

    def content(self, value: Value) -> np.ndarray:
        """An array of objects, each a `Dim`."""
        if value not in self._contents:
            shape = self._fixed(value.shape)
            self._contents[value] = np.array(self._compute(value, shape), object).reshape(shape)
        return self._contents[value]

    def _compute(self, value: Value, shape: list[int]) -> Any:
        producer = value.producer
        if value.is_constant:
            array = known_array(value, self._what)
            if (array != array.astype(np.int64)).any():
                raise self._refusal()
            return array.astype(np.int64).tolist()
        if producer is None or np.prod(shape) > _LARGEST:
            raise self._refusal()
        op = producer.op
        if isinstance(op, SizeVector):
            return op.sizes
        first, *rest = map(self.content, producer.inputs)
        is_exact = "int" in value.dtype or value.dtype == "bool"
        match op:
            case p.Cast("bool"):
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
            case p.Slice(steps):
                ranges = zip(self._fixed(tuple(rest[0])), steps, shape, strict=True)
                return first[np.ix_(*(start + step * np.arange(n) for start, step, n in ranges))]
            case p.Select():
                return np.frompyfunc(sizes.choose, 3, 1)(first, *rest)
            case p.Unary("not"):
                return 1 - first
            case p.Unary("neg"):
                return 0 - first
            case p.Binary(kind) if kind in _BINARY and is_exact:
                return np.frompyfunc(_BINARY[kind], 2, 1)(first, *rest)
            case p.Reduce("sum" | "prod" as kind, axes) if is_exact:
                return getattr(first, kind)(axis=axes)
        raise self._refusal()

    def _fixed(self, shape: Shape) -> list[int]:
        if not sizes.is_static(shape):
            raise self._refusal()
        return [size for size in shape if isinstance(size, int)]

    def _refusal(self) -> Unsupported:
        return Unsupported(f"{self._what} is known only at run time")
