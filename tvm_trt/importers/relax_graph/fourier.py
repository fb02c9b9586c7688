"""Fourier transforms along the last axis, as matmuls with a basis that is computed, not stored."""

import math

from tvm.relax import op

from tvm_trt_runtime.ir import sizes
from tvm_trt_runtime.ir.sizes import Dim

from .complexes import Complex, as_complex
from .graph import Tensor

# A longer transform is split into two, as the basis grows with the square of the length.
_LONGEST = 2048
# An angle far below float32's rounding. ONNX has no atan2, and what exporters write for it gives a
# negative real bin the phase -pi. Tilted, it has +pi, as in PyTorch and mostly in onnxruntime.
_TILT = 2.0**-44
# Keeps a silent frame from dividing by zero. It is float16's least normal number.
_TINY = 2.0**-14


def _basis(like: Tensor, rows: Dim, columns: Dim, length: Dim, sign: int) -> Complex:
    """exp(sign * 2 pi i * row * column / length). Whole turns go first, which keeps the digits."""
    dtype = like.real.dtype if isinstance(like, Complex) else like.dtype
    steps = like.graph.arange(rows).along(0, 2) * like.graph.arange(columns) % length
    angles = steps.cast(dtype) / length * (sign * math.tau)
    basis = Complex.polar(like.graph.constant(1, dtype), angles)
    if dtype == "float64":
        return basis
    is_real = (steps * 2 % length).equals(0)
    return Complex(basis.real, (basis.real * (sign * _TILT)).where(is_real, basis.imag))


def transform(x: Tensor, length: Dim, is_inverse: bool = False, bins: Dim | None = None) -> Complex:
    """The first `bins` of the unscaled transform of `x`, which is cut or padded to `length`."""
    last, sign, bins = x.rank - 1, 1 if is_inverse else -1, bins or length
    x = x.slice(last, 0, sizes.minimum(x.shape[last], length))
    if not isinstance(length, int) or length <= _LONGEST or (rows := _factor(length)) == 1:
        basis = _basis(x, x.shape[last], bins, length, sign)
        is_plain = isinstance(x, Complex) or x.dtype != "float32" or not x.size
        return as_complex(x @ basis) if is_plain else _precise_product(x, basis)
    # One step of Cooley and Tukey's algorithm.
    columns, swap = length // rows, [*range(last), -1, -2]
    x = x.bordered(last, 0, length - x.shape[last], x.like(0))
    inner = transform(x.reshape(x.resized(last, rows, columns)).permute(swap), rows, is_inverse)
    turned = inner * _basis(inner, columns, rows, length, sign)
    outer = transform(turned.permute(swap), columns, is_inverse).permute(swap)
    return as_complex(outer.reshape(x.resized(last, length)).slice(last, 0, bins))


def _precise_product(x: Tensor, basis: Complex) -> Complex:
    """TF32 would bury what is 60 dB below a frame's peak, and give weak bins the phase 0 / 0."""
    peak = x.apply(op.abs).apply(op.max, -1, True, result_shape=x.resized(x.rank - 1, 1)) + _TINY
    high, low = _halves(x / peak)

    def product(matrix: Tensor) -> Tensor:
        coarse, fine = _halves(matrix)
        return (high @ coarse + (high @ fine + low @ matrix)) * peak

    return Complex(product(basis.real), product(basis.imag))


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    """Of numbers up to 1: a part that TF32 holds exactly, and the rest."""
    high = (x * 1024).apply(op.round) * (1 / 1024)
    return high, x - high


def _factor(length: int) -> int:
    return next(each for each in range(math.isqrt(length), 0, -1) if length % each == 0)


def real_inverse(x: Tensor, length: Dim) -> Tensor:
    """The unscaled signal of which `x` is half the spectrum. Most bins stand for two."""
    x = as_complex(x.slice(x.rank - 1, 0, sizes.minimum(x.shape[-1], length // 2 + 1)))
    bins = x.graph.arange(x.shape[-1])
    counts = x.real.like(1).where(bins.equals(0) | (bins * 2).equals(length), 2)
    return transform(x * counts, length, is_inverse=True).real


def frames(signal: Tensor, length: Dim, step: Dim) -> Tensor:
    """The last axis as (frame, place)."""
    graph, count = signal.graph, (signal.shape[-1] - length) // step + 1
    places = (graph.arange(count) * step).along(0, 2) + graph.arange(length)
    return signal.take(places, signal.rank - 1)
