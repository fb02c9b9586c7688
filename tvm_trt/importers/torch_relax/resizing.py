"""`interpolate`, with the pixels that PyTorch picks on the CPU."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm.relax import op

from .site import Site, converter, is_size, is_static, rank_of, register_family, shape_of
from .symbols import Refused

Scales = Sequence[float] | None

# Up to this height plus width of the result, PyTorch has another kernel for the nearest pixel.
_SMALL_IMAGE = 128
# A size times this fits int64, and a ratio of sizes times this has more bits than float32.
_FIXED_POINT = 2**36


def _nearest(centre: float, at: Site, x: Any, _size: Any, scales: Scales) -> Any:
    """Rounding in float32 decides the pixel: 26 to 22 takes pixel 12 for the exact 13."""
    axes = [_Axis(at, x, number, scales) for number in range(2, rank_of(x))]
    if len(axes) == 2 and all(axis.repeats_pixels(centre) for axis in axes):
        return op.image.resize2d(
            x, at.shape[2:], None, "NCHW", "nearest_neighbor", "asymmetric", "floor"
        )
    for axis in axes:
        sources = op.multiply(axis.targets(centre), axis.step())
        if scales and len(axes) == 2 and not centre:
            # The kernel for small images ignores a scale that keeps or doubles the size.
            for factor in (1, 2):
                whole = op.multiply(axis.targets(0), at.tensor(1 / factor, "float32"))
                sources = axis.if_grown_by(factor, whole, sources, sum(at.shape[2:]))
        x = axis.samples(x, sources)
    return x


register_family(_nearest, {f"upsample_nearest{count}d.vec": 0 for count in (1, 2, 3)})
register_family(_nearest, {f"_upsample_nearest_exact{count}d.vec": 0.5 for count in (1, 2, 3)})


@converter("upsample_linear1d.vec", "upsample_bilinear2d.vec", "upsample_trilinear3d.vec")
def linear(at: Site, x: Any, _size: Any, aligns: bool, scales: Scales) -> Any:
    axes = [_Axis(at, x, number, scales) for number in range(2, rank_of(x))]
    if len(axes) == 2 and (aligns or all(axis.maps_by_sizes() for axis in axes)):
        return _resize2d(at, x, "linear", aligns)
    dtype = "float64" if at.dtype == "float64" else "float32"
    x = at.tensor(x, dtype)
    for axis in reversed(axes):
        sources = axis.aligned_sources() if aligns else axis.centred_sources()
        sources = at.emit(op.maximum(sources, at.tensor(0, "float32")))
        below = axis.samples(x, sources)
        above = axis.samples(x, op.add(sources, at.tensor(1, "float32")))
        fraction = at.tensor(op.subtract(sources, op.floor(sources)), dtype)
        fraction = at.reshape(fraction, [axis.length] + [1] * (rank_of(x) - 1 - axis.number))
        x = _in_range(at, op.add(below, op.multiply(op.subtract(above, below), fraction)))
    return x


@converter("upsample_bicubic2d.vec")
def bicubic(at: Site, x: Any, _size: Any, aligns: bool, scales: Scales) -> Any:
    if not (aligns or all(_Axis(at, x, number, scales).maps_by_sizes() for number in (2, 3))):
        raise Refused("a scale gives a fractional size: pass the size instead")
    return _resize2d(at, x, "cubic", aligns)


def _resize2d(at: Site, x: Any, method: str, aligns: bool) -> Any:
    mode = "align_corners" if aligns else "half_pixel"
    steps = [at.shape[2:]]
    if at.dtype == "uint8":
        x, steps = at.tensor(x, "float32"), [[shape_of(x)[2], at.shape[3]], *steps]
    for size in steps:
        x = _in_range(at, op.image.resize2d(x, size, None, "NCHW", method, mode, cubic_alpha=-0.75))
    return x


def _in_range(at: Site, x: Any) -> Any:
    """PyTorch resizes bytes along the width first, and rounds and saturates after each axis."""
    if at.dtype == "uint8":
        x = op.clip(op.floor(op.add(x, at.tensor(0.5, "float32"))), 0.0, 255.0)
    return at.emit(x)


class _Axis:
    """One that goes from `size` to `length`. Sources are float32 positions in the operand."""

    def __init__(self, at: Site, x: Any, number: int, scales: Scales) -> None:
        self._at, self.number = at, number
        self.size, self.length = shape_of(x)[number], at.shape[number]
        self._scale = scales[number - 2] if scales else None

    def maps_by_sizes(self) -> bool:
        """PyTorch places samples by the scale, and Relax by the length, which was rounded down."""
        size = self.size if isinstance(self.size, int) else 1
        return self._scale is None or float(size * self._scale).is_integer()

    def repeats_pixels(self, centre: float) -> bool:
        """Whether each pixel is taken equally often, in spite of rounding."""
        if not is_static([self.size, self.length]):
            scales = (1, 2, 4, 8, 16, 32) if self.maps_by_sizes() else ()
            return any(self._at.symbols.are_equal(self.size * k, self.length) for k in scales)
        factor, rest = divmod(self.length, self.size)
        targets = np.arange(self.length, dtype=np.float32)
        step = np.float32(1 / self._scale if self._scale else self.size / self.length)
        return not rest and np.array_equal(np.floor((targets + centre) * step), targets // factor)

    def targets(self, centre: float) -> Any:
        targets = self._at.tensor(self._at.arange(self.length), "float32")
        return op.add(targets, self._at.tensor(centre, "float32")) if centre else targets

    def step(self) -> Any:
        if self._scale:
            return self._at.tensor(1 / self._scale, "float32")
        return self._ratio(self.size, self.length)

    def centred_sources(self) -> Any:
        sources = op.multiply(self.targets(0.5), self.step())
        sources = op.subtract(sources, self._at.tensor(0.5, "float32"))
        # PyTorch ignores a scale that keeps the size.
        return self.if_grown_by(1, self.targets(0), sources) if self._scale else sources

    def aligned_sources(self) -> Any:
        _, gaps = self._at.symbols.signed_parts(self.length - 2)
        return op.multiply(self.targets(0), self._ratio(self.size - 1, gaps + 1))

    def if_grown_by(self, factor: int, sources: Any, otherwise: Any, extent: Any = 0) -> Any:
        """`sources` where the length is the size times `factor`, and `extent` is small."""
        miss = self._at.symbols.simplify(self.length - self.size * factor)
        _, excess = self._at.symbols.signed_parts(extent - _SMALL_IMAGE)
        if any(isinstance(each, int) and each for each in (miss, excess)):
            return otherwise
        if is_size(miss, 0) and is_size(excess, 0):
            return sources
        integer = functools.partial(self._at.tensor, dtype="int64")
        holds = op.logical_and(*(op.equal(integer(each), integer(0)) for each in (miss, excess)))
        return op.where(holds, sources, otherwise)

    def samples(self, x: Any, sources: Any) -> Any:
        indices, last = (self._at.tensor(each, "int64") for each in (sources, self.size - 1))
        return self._at.emit(op.take(x, op.minimum(indices, last), self.number))

    def _ratio(self, top: Any, bottom: Any) -> Any:
        """Rounded correctly, which a GPU's division of floats is not."""
        at = self._at
        if is_static([top, bottom]):
            return at.tensor(top / bottom, "float32")
        top, bottom, unit, one = (at.tensor(x, "int64") for x in (top, bottom, _FIXED_POINT, 1))
        top = at.emit(op.multiply(top, unit))
        # The floor plus the ceiling is odd if there is a remainder, which rules out a false tie.
        bounds = (op.divide(each, bottom) for each in (top, op.subtract(op.add(top, bottom), one)))
        twice = at.tensor(op.add(*bounds), "float32")
        return op.multiply(twice, at.tensor(0.5 / _FIXED_POINT, "float32"))
