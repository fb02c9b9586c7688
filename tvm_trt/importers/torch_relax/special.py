"""Functions that Relax lacks, in forms that neither overflow nor lose small values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from tvm.relax import op

from ..relax_graph import Tensor, formulas
from .pointwise import scaled
from .site import Site, converter, register_family

# Beyond this, erfc is too small for float64.
_ERFC_END = 26.5
# The degrees at which the fit is as precise as the type.
_ERFC_DEGREES = {"float32": 9, "float64": 22}


@converter("erfc")
def erfc(at: Site, x: Tensor) -> Tensor:
    """1 - erf(x) has no right digit from 4 on. With t = 2 / (2 + x), this is t p(t) exp(-x²)."""
    x = at.wide(x)
    t = 2 / (abs(x) + 2)
    # Around the middle of the range, the terms do not cancel.
    factor = formulas.polynomial(t + t - 1, _erfc_coefficients(_ERFC_DEGREES[x.dtype]))
    tail = t * factor * (-(x * x)).apply(op.exp)
    return (2 - tail).where(x < 0, tail)


def _erfc_coefficients(degree: int) -> list[float]:
    def factor(centred: float) -> float:
        t = (centred + 1) / 2
        x = 2 / t - 2
        return math.erfc(x) * math.exp(x * x) / t

    domain = [4 / (2 + _ERFC_END) - 1, 1]
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(factor), degree, domain)
    return list(map(float, fit.convert(kind=np.polynomial.Polynomial).coef))


@converter("hypot")
def hypot(at: Site, left: Tensor, right: Tensor) -> Tensor:
    """The squares themselves overflow, or vanish, long before the result does."""
    left, right = abs(at.wide(left)), abs(at.wide(right))
    # Unlike a maximum, a choice keeps a NaN in TensorRT.
    is_less = left < right
    small, large = left.where(is_less, right), right.where(is_less, left)
    ratio = at.wide(0).where(small.equals(0), small / large)
    length = large * (ratio * ratio + 1).apply(op.sqrt)
    return at.wide(math.inf).where(left.apply(op.isinf) | right.apply(op.isinf), length)


def _by_series(function: Callable[..., Tensor], at: Site, x: Tensor) -> Tensor:
    return function(at.wide(x), terms=5)


register_family(_by_series, {"log1p": formulas.log1p, "expm1": formulas.expm1})


@converter("elu")
def elu(at: Site, x: Tensor, alpha: float, scale: float, input_scale: float) -> Any:
    below = scaled(at, _by_series(formulas.expm1, at, scaled(at, x, input_scale)), alpha)
    return scaled(at, x.where(x > 0, at.tensor(below)), scale)
