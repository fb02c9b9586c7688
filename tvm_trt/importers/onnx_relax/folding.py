"""Evaluates Relax ops on small arrays, whose elements may be dynamic sizes.

An array that holds a size has NumPy's object dtype. A bool is then 0 or 1, and a float a `Ratio`.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tvm_trt_runtime.ir.dtypes import to_numpy

from ...lowering import ratios, sizes
from ...lowering.ratios import Ratio
from ...lowering.sizes import Dim, Size


class NotFoldable(Exception):
    """The op has to run."""


def _rounded_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """In float32, NumPy's last digit depends on the processor, and a size may depend on it."""
    return lambda *arrays: function(*(array.astype(np.float64) for array in arrays))


def _truncating_divide(left: Dim, right: Dim) -> Dim:
    if right == 0:
        raise NotFoldable
    magnitude = sizes.maximum(sizes.maximum(right, -right), 1)
    quotient = sizes.maximum(left, 0) // magnitude - sizes.maximum(-left, 0) // magnitude
    return quotient * (1 - 2 * sizes.is_less(right, 0))


def _divide(left: np.ndarray, right: np.ndarray) -> Any:
    return (left - np.fmod(left, right)) // right if left.dtype.kind in "iu" else left / right


# Each op on arrays, and on elements that are sizes.
ELEMENTWISE: dict[str, tuple[Callable[..., Any], Callable[..., Dim] | None]] = {
    "add": (np.add, operator.add),
    "subtract": (np.subtract, operator.sub),
    "multiply": (np.multiply, operator.mul),
    "divide": (_divide, _truncating_divide),
    "floor_divide": (np.floor_divide, operator.floordiv),
    "floor_mod": (np.mod, operator.mod),
    "mod": (np.fmod, lambda a, b: a - _truncating_divide(a, b) * b),
    "maximum": (np.maximum, sizes.maximum),
    "minimum": (np.minimum, sizes.minimum),
    "negative": (np.negative, operator.neg),
    "abs": (np.abs, lambda a: sizes.maximum(a, -a)),
    "equal": (np.equal, sizes.is_equal),
    "less": (np.less, sizes.is_less),
    "less_equal": (np.less_equal, lambda a, b: 1 - sizes.is_less(b, a)),
    "greater": (np.greater, lambda a, b: sizes.is_less(b, a)),
    "greater_equal": (np.greater_equal, lambda a, b: 1 - sizes.is_less(a, b)),
    "logical_and": (np.logical_and, sizes.minimum),
    "logical_or": (np.logical_or, sizes.maximum),
    "logical_xor": (np.logical_xor, lambda a, b: 1 - sizes.is_equal(a, b)),
    "logical_not": (np.logical_not, lambda a: 1 - a),
    "where": (np.where, sizes.choose),
    "floor": (np.floor, None),
    "ceil": (np.ceil, None),
    "isinf": (np.isinf, None),
    "sqrt": (np.sqrt, None),
    "round": (np.rint, None),
    "power": (_rounded_once(np.power), None),
    "exp": (_rounded_once(np.exp), None),
    "log": (_rounded_once(np.log), None),
    "sign": (np.sign, lambda a: sizes.clamp(a, -1, 1)),
    "relu": (lambda a: np.maximum(a, 0), lambda a: sizes.maximum(a, 0)),
    "bitwise_and": (np.bitwise_and, None),
    "bitwise_or": (np.bitwise_or, None),
    "bitwise_xor": (np.bitwise_xor, None),
    "bitwise_not": (np.invert, None),
    "left_shift": (np.left_shift, None),
    "right_shift": (np.right_shift, None),
}
# What `ratios` calls an op, where that differs.
_KINDS = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "maximum": "max",
    "minimum": "min",
    "negative": "neg",
}
# The op that each reduction applies to pairs.
_EXTREMES = {"max": "maximum", "min": "minimum"}
_PREDICATES = ("isinf", "equal", "less", "less_equal", "greater", "greater_equal")


def _strided_slice(data: np.ndarray, *columns: Sequence[int], assume_inbound: bool) -> np.ndarray:
    index = [slice(None)] * data.ndim
    for axis, *bounds in zip(*columns, strict=True):
        index[axis] = slice(*bounds)
    return data[tuple(index)]


def _running_sum(data: np.ndarray, axis: int, dtype: str, exclusive: bool) -> Any:
    if exclusive:
        raise NotFoldable
    return np.cumsum(_summable(data), axis)


# NumPy does these to object arrays too.
_ON_ANY_ARRAY: dict[str, Callable[..., Any]] = {
    "reshape": np.reshape,
    "permute_dims": np.transpose,
    "broadcast_to": np.broadcast_to,
    "concat": np.concatenate,
    "flip": np.flip,
    "tile": np.tile,
    "strided_slice": _strided_slice,
    "take": lambda data, indices, axis: np.take(data, _numbers(indices), axis),
    "sum": lambda data, axes, keepdims: np.sum(_summable(data), tuple(axes), keepdims=keepdims),
    "prod": lambda data, axes, keepdims: np.prod(_summable(data), tuple(axes), keepdims=keepdims),
    "mean": lambda data, axes, keepdims: np.mean(_numbers(data), tuple(axes), keepdims=keepdims),
    "cumsum": _running_sum,
}


def _numbers(array: np.ndarray) -> np.ndarray:
    if array.dtype == object:
        raise NotFoldable
    return array


def _summable(array: np.ndarray) -> np.ndarray:
    if array.dtype == object and any(isinstance(element, Ratio) for element in array.flat):
        raise NotFoldable
    return array


def fold(
    op: str,
    args: Sequence[Any],
    attrs: dict[str, Any],
    dtype: str,
    simplify: Callable[[Dim], Dim],
) -> tuple[np.ndarray, str]:
    """The result and its dtype. `dtype` is that of the operands that hold the data."""
    with np.errstate(all="ignore"):
        if op == "astype":
            result, dtype = _cast(args[0], dtype, args[1]), args[1]
        elif op in _ON_ANY_ARRAY:
            result = _ON_ANY_ARRAY[op](*args, **attrs)
        elif op in _EXTREMES:
            result = _extreme(_EXTREMES[op], dtype, *args)
        elif op in ELEMENTWISE:
            result = _elementwise(op, args, dtype)
            dtype = "bool" if op in _PREDICATES else dtype
        else:
            raise NotFoldable
        return settle(np.asarray(result), dtype, simplify), dtype


def settle(array: np.ndarray, dtype: str, simplify: Callable[[Dim], Dim]) -> np.ndarray:
    """Simplify the sizes in an array. If none is left, it becomes an ordinary array."""

    def simplest(element: Any) -> Any:
        if isinstance(element, Ratio):
            top = simplify(element.top)
            return top / element.bottom if isinstance(top, int) else Ratio(top, element.bottom)
        return simplify(element) if isinstance(element, Size) else element

    if array.dtype == object:
        array = _map(simplest, array)
        if any(isinstance(element, Size | Ratio) for element in array.flat):
            return array
    return array.astype(to_numpy(dtype), copy=False)


def _map(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _elementwise(op: str, arrays: Sequence[np.ndarray], dtype: str) -> Any:
    on_arrays, on_sizes = ELEMENTWISE[op]
    if all(array.dtype != object for array in arrays):
        return on_arrays(*arrays)
    if "float" in dtype:
        return _map(functools.partial(ratios.apply, _KINDS.get(op, op)), *arrays)
    if on_sizes is None:
        raise NotFoldable
    return _map(on_sizes, *arrays)


def _extreme(op: str, dtype: str, data: np.ndarray, axes: Sequence[int], keepdims: bool) -> Any:
    for axis in axes:
        rows = np.split(data, data.shape[axis], axis)
        data = functools.reduce(lambda *pair: _elementwise(op, pair, dtype), rows)
    return data if keepdims else data.squeeze(tuple(axes))


def _cast(array: np.ndarray, source: str, target: str) -> np.ndarray:
    if array.dtype != object:
        return array.astype(to_numpy(target))
    if target in ("float32", "float64"):
        return array if "float" in source else _map(Ratio, array)
    if target in ("int32", "int64") and "float" in source:
        return _map(lambda each: Ratio.of(each).truncated(), array)
    if target in ("int32", "int64"):
        return array
    if target == "bool" and "float" not in source:
        return _map(lambda size: 1 - sizes.is_equal(size, 0), array)
    raise NotFoldable
