"""Functions that Relax lacks, in forms that neither overflow nor lose small values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tvm.relax import op

from .pointwise import scaled
from .site import Site, converter, dtype_of

# Beyond this, erfc is too small for float64.
_ERFC_END = 26.5
# The degrees at which the fit is as precise as the type.
_ERFC_DEGREES = {"float32": 9, "float64": 22}


@converter("erfc")
def erfc(at: Site, x: Any) -> Any:
    """1 - erf(x) has no right digit from 4 on. With t = 2 / (2 + x), this is t p(t) exp(-x²)."""
    x = at.tensor(x, at.wide_dtype)
    one, two = (at.tensor(each, at.wide_dtype) for each in (1, 2))
    t = at.emit(op.divide(two, op.add(op.abs(x), two)))
    # Around the middle of the range, the terms do not cancel.
    centred = at.emit(op.subtract(op.add(t, t), one))
    factor = _polynomial(at, centred, _erfc_coefficients(_ERFC_DEGREES[at.wide_dtype]))
    tail = at.emit(op.multiply(op.multiply(t, factor), op.exp(op.negative(op.multiply(x, x)))))
    return op.where(op.less(x, at.tensor(0, at.wide_dtype)), op.subtract(two, tail), tail)


def _erfc_coefficients(degree: int) -> list[float]:
    def factor(centred: float) -> float:
        t = (centred + 1) / 2
        x = 2 / t - 2
        return math.erfc(x) * math.exp(x * x) / t

    domain = [4 / (2 + _ERFC_END) - 1, 1]
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(factor), degree, domain)
    return list(map(float, fit.convert(kind=np.polynomial.Polynomial).coef))


@converter("hypot")
def hypot(at: Site, left: Any, right: Any) -> Any:
    """The squares themselves overflow, or vanish, long before the result does."""
    left, right = (at.emit(op.abs(at.tensor(each, at.wide_dtype))) for each in (left, right))
    zero, one, infinity = (at.tensor(each, at.wide_dtype) for each in (0, 1, math.inf))
    # Unlike a maximum, a choice keeps a NaN in TensorRT.
    is_less = at.emit(op.less(left, right))
    small, large = (at.emit(op.where(is_less, *pair)) for pair in ((left, right), (right, left)))
    ratio = at.emit(op.where(op.equal(small, zero), zero, op.divide(small, large)))
    length = op.multiply(large, op.sqrt(op.add(op.multiply(ratio, ratio), one)))
    return op.where(op.logical_or(op.isinf(left), op.isinf(right)), infinity, length)


@converter("log1p")
def log1p(at: Site, x: Any) -> Any:
    x = at.tensor(x, at.wide_dtype)
    plain = op.log(op.add(x, at.tensor(1, at.wide_dtype)))
    return _precise_near_zero(at, x, plain, [(-1) ** n / (n + 1) for n in range(5)])


@converter("expm1")
def expm1(at: Site, x: Any) -> Any:
    x = at.tensor(x, at.wide_dtype)
    plain = op.subtract(op.exp(x), at.tensor(1, at.wide_dtype))
    return _precise_near_zero(at, x, plain, [1 / math.factorial(n + 1) for n in range(5)])


@converter("elu")
def elu(at: Site, x: Any, alpha: float, scale: float, input_scale: float) -> Any:
    below = scaled(at, expm1(at, scaled(at, x, input_scale)), alpha)
    return scaled(at, op.where(op.greater(x, at.tensor(0)), x, at.tensor(below)), scale)


def _precise_near_zero(at: Site, x: Any, plain: Any, series: Sequence[float]) -> Any:
    """`plain` loses the digits of a small `x`, so there x times the start of a series stands in."""
    limit = torch.finfo(getattr(torch, at.wide_dtype)).eps ** (1 / (len(series) + 1))
    is_small = op.less(op.abs(x), at.tensor(limit, at.wide_dtype))
    return op.where(is_small, op.multiply(_polynomial(at, x, series), x), plain)


def _polynomial(at: Site, x: Any, coefficients: Sequence[float]) -> Any:
    """The constant term comes first."""
    result, *others = (at.tensor(each, dtype_of(x)) for each in reversed(coefficients))
    for coefficient in others:
        result = at.emit(op.add(op.multiply(result, x), coefficient))
    return result
