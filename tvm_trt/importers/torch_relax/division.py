"""Quotients and remainders.

Relax's floor_divide and floor_mod of floats start from the rounded quotient, so 1.0 // 0.1 is 10.
PyTorch's start from C's fmod, which is exact, and so do these.
"""

from typing import Any

from tvm.relax import op

from .pointwise import operands_of
from .site import Site, converter, dtype_of, is_tensor, rank_of


@converter("div", "truediv")
def divide(at: Site, left: Any, right: Any, rounding: str | None = None) -> Any:
    if rounding is None or "float" not in at.dtype:
        return (op.floor_divide if rounding == "floor" else op.divide)(
            *operands_of(at, left, right)
        )
    # PyTorch does not round a lone divisor to 16 bits.
    is_lone = not is_tensor(right) or not rank_of(right)
    dtype = at.wide_dtype if is_lone else at.dtype
    left, right = at.tensor(at.tensor(left), dtype), at.tensor(right, dtype)
    return (_floored if rounding == "floor" else _truncated)(at, left, right)


@converter("reciprocal")
def reciprocal(at: Site, x: Any) -> Any:
    return divide(at, 1, x)


@converter("fmod")
def fmod(at: Site, left: Any, right: Any) -> Any:
    return _fmod(at, at.tensor(left), at.tensor(right))


@converter("remainder")
def remainder(at: Site, left: Any, right: Any) -> Any:
    left, right = at.tensor(left), at.tensor(right)
    if "float" not in at.dtype:
        return op.floor_mod(left, right)
    rest = _fmod(at, left, right)
    return op.where(_have_opposite_signs(at, rest, right), op.add(rest, right), rest)


def _fmod(at: Site, left: Any, right: Any) -> Any:
    """For CUDA, TVM compiles none of 16 bits."""
    rest = op.mod(at.tensor(left, at.wide_dtype), at.tensor(right, at.wide_dtype))
    return at.tensor(rest, dtype_of(left))


def _floored(at: Site, left: Any, right: Any) -> Any:
    zero, half = (at.tensor(each, dtype_of(left)) for each in (0, 0.5))
    rest = _fmod(at, left, right)
    borrow = at.tensor(_have_opposite_signs(at, rest, right), dtype_of(left))
    # This is whole but for rounding, so an approximate division does no harm.
    near = at.emit(op.subtract(op.divide(op.subtract(left, rest), right), borrow))
    below = at.emit(op.floor(near))
    rounds_up = at.tensor(op.greater(op.subtract(near, below), half), dtype_of(left))
    is_plain = op.logical_or(op.equal(right, zero), op.equal(near, zero))
    # A zero has the sign of the quotient.
    plain = op.divide(op.where(op.equal(right, zero), left, op.multiply(left, zero)), right)
    return op.where(is_plain, plain, op.add(below, rounds_up))


def _truncated(at: Site, left: Any, right: Any) -> Any:
    """On a GPU, a plain quotient that should be whole may fall just short."""
    if dtype_of(left) != at.wide_dtype:
        # Rounding to 16 bits mends that, and PyTorch rounds so too.
        return op.trunc(op.divide(left, right))
    size = at.emit(op.floor_divide(op.abs(left), op.abs(right)))
    is_negative = op.less(op.divide(left, right), at.tensor(0, dtype_of(left)))
    return op.where(is_negative, op.negative(size), size)


def _have_opposite_signs(at: Site, left: Any, right: Any) -> Any:
    return op.less(op.multiply(op.sign(left), right), at.tensor(0, dtype_of(left)))
