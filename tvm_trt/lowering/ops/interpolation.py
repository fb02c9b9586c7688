"""Which pixels a position between pixels draws on, and with what weights."""

import functools
import operator
from collections.abc import Iterable
from typing import Literal, NamedTuple

from ..constants import stored_if_constant
from ..sizes import Dim
from ..values import Unsupported, Value
from .reals import Real

Method = Literal["nearest", "linear", "cubic"]
Rounding = Literal["floor", "ceil", "half_up", "half_down", "half_even"]

_METHODS: dict[str, Method] = {
    "nearest": "nearest",
    "nearest_neighbor": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "cubic": "cubic",
    "bicubic": "cubic",
}
# TVM's allowance for a position that float32 puts just beside a whole number.
_SLACK = 1e-5


class Tap(NamedTuple):
    """A pixel's position along one axis, which may lie outside. A lone tap has no weight."""

    position: Real
    weight: Real | None = None

    def clipped_index(self, extent: Dim) -> Value:
        """The nearest position inside the axis, as int32."""
        inside = self.position.clipped(extent - 1).value
        return stored_if_constant(self.position.graph.cast(inside, "int32"))


def read_method(name: str) -> Method:
    if name.lower() not in _METHODS:
        raise Unsupported(f"method {name!r} is not known")
    return _METHODS[name.lower()]


def taps_around(position: Real, method: Method, rounding: Rounding, alpha: float) -> list[Tap]:
    """`rounding` is for the nearest pixel, and `alpha` for the cubic spline."""
    if method == "nearest":
        return [Tap(_rounded(position, rounding))]
    base = position.apply("floor")
    t = position - base
    if method == "linear":
        return [Tap(base, 1 - t), Tap(base + 1, t)]
    square = t * t
    cube = square * t
    return [
        Tap(base - 1, (cube - square * 2 + t) * alpha),
        Tap(base, cube * (alpha + 2) - square * (alpha + 3) + 1),
        Tap(base + 1, square * (2 * alpha + 3) - cube * (alpha + 2) - t * alpha),
        Tap(base + 2, (square - cube) * alpha),
    ]


def total(terms: Iterable[Real]) -> Real:
    result: Real = functools.reduce(operator.add, terms)
    return result


def _rounded(position: Real, rounding: Rounding) -> Real:
    match rounding:
        case "floor":
            return (position + _SLACK).apply("floor")
        case "ceil":
            return (position - _SLACK).apply("ceil")
        case "half_up":
            return (position + 0.5).apply("floor")
        case "half_down":
            return (position - 0.5).apply("ceil")
    return position.apply("round")
