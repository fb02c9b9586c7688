"""Elementwise ops. PyTorch's promotion is in the dtype that it recorded for each result."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from tvm.relax import op

from .site import (
    Site,
    converter,
    dtype_name,
    dtype_of,
    is_size,
    is_tensor,
    rank_of,
    register_family,
)

_UNARY = {
    **{
        name: getattr(op, name)
        for names in (
            ("abs", "sign", "sqrt", "rsqrt", "exp", "log", "erf", "sigmoid"),
            ("sin", "cos", "tan", "asin", "acos", "atan"),
            ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
        )
        for name in names
    },
    "neg": op.negative,
    "relu": op.nn.relu,
    "silu": op.nn.silu,
    "logical_not": op.logical_not,
}
# Each op, and its form for booleans.
_BINARY = {
    "maximum": (op.maximum, op.logical_or),
    "minimum": (op.minimum, op.logical_and),
    "mul": (op.multiply, op.logical_and),
    "bitwise_and": (op.bitwise_and, op.logical_and),
    "bitwise_or": (op.bitwise_or, op.logical_or),
    "bitwise_xor": (op.bitwise_xor, op.logical_xor),
    "logical_and": (None, op.logical_and),
    "logical_or": (None, op.logical_or),
    "logical_xor": (None, op.logical_xor),
    "atan2": (op.atan2, None),
}
_COMPARISONS = {
    "eq": op.equal,
    # On the CPU, TVM's not_equal is false for a NaN.
    "ne": lambda left, right: op.logical_not(op.equal(left, right)),
    "lt": op.less,
    "le": op.less_equal,
    "gt": op.greater,
    "ge": op.greater_equal,
}


def _unary(function: Callable[..., Any], at: Site, x: Any) -> Any:
    return function(at.tensor(x))


def _rounding(function: Callable[..., Any], at: Site, x: Any) -> Any:
    return function(x) if "float" in at.dtype else x


def _float_test(function: Callable[..., Any], at: Site, x: Any) -> Any:
    return function(x) if "float" in dtype_of(x) else op.zeros(at.shape, "bool")


def _binary(forms: tuple[Any, Any], at: Site, left: Any, right: Any) -> Any:
    return forms[at.dtype == "bool"](*operands_of(at, left, right))


def _compare(function: Callable[..., Any], at: Site, left: Any, right: Any) -> Any:
    return function(*promoted(at, left, right))


def promoted(at: Site, left: Any, right: Any) -> list[Any]:
    """In the dtype in which PyTorch compares them."""
    common = torch.result_type(_stand_in(left), _stand_in(right))
    dtype = "int32" if common == torch.bool else dtype_name(common)
    return [at.tensor(left, dtype), at.tensor(right, dtype)]


def _shift(is_left: bool, at: Site, x: Any, amount: Any) -> Any:
    """TVM does not define a shift by the width or more. In PyTorch all bits are shifted out."""
    function = op.left_shift if is_left else op.right_shift
    x, last = at.tensor(x), torch.iinfo(getattr(torch, at.dtype)).bits - 1
    if isinstance(amount, int) and 0 <= amount <= last:
        return function(x, at.tensor(amount))
    amount, zero, limit = map(at.tensor, (amount, 0, last))
    fits = at.emit(op.logical_and(op.greater_equal(amount, zero), op.less_equal(amount, limit)))
    shifted = function(x, op.where(fits, amount, limit))
    return op.where(fits, shifted, zero) if is_left or "uint" in at.dtype else shifted


register_family(_unary, _UNARY)
register_family(
    _rounding, {"ceil": op.ceil, "floor": op.floor, "trunc": op.trunc, "round.default": op.round}
)
register_family(_float_test, {"isnan": op.isnan, "isinf": op.isinf})
register_family(_binary, _BINARY)
register_family(_compare, _COMPARISONS)
register_family(_shift, {"bitwise_left_shift": True, "bitwise_right_shift": False})
register_family(_shift, {"__lshift__": True, "__rshift__": False})


def _stand_in(operand: Any) -> Any:
    """Something that PyTorch promotes as it does the operand."""
    if is_tensor(operand):
        return torch.empty([1][: rank_of(operand)], dtype=getattr(torch, dtype_of(operand)))
    return operand if isinstance(operand, bool | int | float) else 0


def operands_of(at: Site, *operands: Any) -> list[Any]:
    """In the result's dtype, unless a number does not fit float16: PyTorch keeps it wider."""
    half = torch.finfo(torch.float16)
    numbers = [abs(each) for each in operands if isinstance(each, int | float)]
    is_lost = any(0 < each < half.tiny or half.max < each < math.inf for each in numbers)
    dtype = "float32" if at.dtype == "float16" and is_lost else at.dtype
    return [at.tensor(each, dtype) for each in operands]


def scaled(at: Site, x: Any, factor: Any) -> Any:
    is_one = isinstance(factor, int | float) and factor == 1
    return x if is_one else at.emit(op.multiply(*operands_of(at, x, factor)))


@converter("add")
def add(at: Site, left: Any, right: Any, alpha: Any = 1) -> Any:
    return _binary((op.add, op.logical_or), at, left, scaled(at, right, alpha))


@converter("sub")
def subtract(at: Site, left: Any, right: Any, alpha: Any = 1) -> Any:
    return op.subtract(*operands_of(at, left, scaled(at, right, alpha)))


@converter("pow")
def power(at: Site, base: Any, exponent: Any) -> Any:
    base = at.tensor(base)
    is_small = isinstance(exponent, int | float) and exponent in (1, 2, 3)
    if is_small or (isinstance(exponent, int) and exponent > 0 and "int" in at.dtype):
        return functools.reduce(op.multiply, [base] * int(exponent))
    if isinstance(exponent, float) and abs(exponent) == 0.5 and at.dtype != "float16":
        # PyTorch then takes the root, which differs at -0 and at minus infinity.
        return op.sqrt(base) if exponent > 0 else op.rsqrt(base)
    return op.ones_like(base) if is_size(exponent, 0) else op.power(base, at.tensor(exponent))


@converter("bitwise_not")
def bitwise_not(at: Site, x: Any) -> Any:
    return op.logical_not(x) if at.dtype == "bool" else op.bitwise_not(x)


@converter("log2")
def log2(at: Site, x: Any) -> Any:
    return scaled(at, op.log(at.tensor(x)), 1 / math.log(2))


@converter("log10")
def log10(at: Site, x: Any) -> Any:
    return scaled(at, op.log(at.tensor(x)), 1 / math.log(10))


@converter("exp2")
def exp2(at: Site, x: Any) -> Any:
    return power(at, 2.0, x)


@converter("round.decimals")
def round_to_decimals(at: Site, x: Any, decimals: int) -> Any:
    factor = at.tensor(10.0**decimals, at.wide_dtype)
    return op.divide(op.round(op.multiply(at.tensor(x, at.wide_dtype), factor)), factor)


@converter("clamp", "hardtanh")
def clamp(at: Site, x: Any, low: Any, high: Any) -> Any:
    x = at.tensor(x)
    if "float" in at.dtype and all(isinstance(each, int | float) for each in (low, high)):
        return op.clip(x, float(min(low, high)), float(high))
    x = x if low is None else op.maximum(x, at.tensor(low))
    return x if high is None else op.minimum(x, at.tensor(high))


@converter("gelu")
def gelu(at: Site, x: Any, approximate: str) -> Any:
    return op.nn.gelu_tanh(x) if approximate == "tanh" else op.nn.gelu(x)


@converter("leaky_relu")
def leaky_relu(at: Site, x: Any, slope: float) -> Any:
    return op.nn.leakyrelu(x, float(slope))


@converter("where.self")
def where(at: Site, condition: Any, if_true: Any, if_false: Any) -> Any:
    return op.where(at.tensor(condition, "bool"), at.tensor(if_true), at.tensor(if_false))


@converter("masked_fill")
def masked_fill(at: Site, x: Any, mask: Any, value: Any) -> Any:
    return where(at, mask, value, x)
