"""Quotients and remainders.

Relax's floor_divide and floor_mod of floats start from the rounded quotient, so 1.0 // 0.1 is 10.
PyTorch's start from C's fmod, which is exact, and so do these.
"""

from typing import Any

from tvm.relax import op

from ..relax_graph import Tensor
from .pointwise import operands_of
from .site import Site, converter


@converter("div", "truediv")
def divide(at: Site, left: Any, right: Any, rounding: str | None = None) -> Tensor:
    if rounding is None or "float" not in at.dtype:
        top, bottom = operands_of(at, left, right)
        return top // bottom if rounding == "floor" else top / bottom
    # PyTorch does not round a lone divisor to 16 bits.
    is_lone = not isinstance(right, Tensor) or not right.rank
    dtype = at.wide_dtype if is_lone else at.dtype
    left, right = at.tensor(left).cast(dtype), at.tensor(right, dtype)
    return (_floored if rounding == "floor" else _truncated)(at, left, right)


@converter("reciprocal")
def reciprocal(at: Site, x: Any) -> Tensor:
    return divide(at, 1, x)


@converter("fmod")
def fmod(at: Site, left: Any, right: Any) -> Tensor:
    return _fmod(at, at.tensor(left), at.tensor(right))


@converter("remainder")
def remainder(at: Site, left: Any, right: Any) -> Tensor:
    top, bottom = at.tensor(left), at.tensor(right)
    if not top.is_float:
        return top % bottom
    rest = _fmod(at, top, bottom)
    return (rest + bottom).where(_have_opposite_signs(rest, bottom), rest)


def _fmod(at: Site, left: Tensor, right: Tensor) -> Tensor:
    """For CUDA, TVM compiles none of 16 bits."""
    return at.wide(left).compute("mod", at.wide(right)).cast(left.dtype)


def _floored(at: Site, left: Tensor, right: Tensor) -> Tensor:
    rest = _fmod(at, left, right)
    # This is whole but for rounding, so an approximate division does no harm.
    near = (left - rest) / right - _have_opposite_signs(rest, right).cast(left.dtype)
    below, is_zero = near.floor(), right.equals(0)
    # A zero has the sign of the quotient.
    plain = left.where(is_zero, left * 0) / right
    return plain.where(is_zero | near.equals(0), below + (near - below > 0.5).cast(left.dtype))


def _truncated(at: Site, left: Tensor, right: Tensor) -> Tensor:
    """On a GPU, a plain quotient that should be whole may fall just short."""
    if left.dtype != at.wide_dtype:
        # Rounding to 16 bits mends that, and PyTorch rounds so too.
        return (left / right).apply(op.trunc)
    size = abs(left) // abs(right)
    return (-size).where(left / right < 0, size)


def _have_opposite_signs(left: Tensor, right: Tensor) -> Tensor:
    return left.apply(op.sign) * right < 0
