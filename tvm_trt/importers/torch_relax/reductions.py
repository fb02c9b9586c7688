"""Ops that reduce or scan along axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tvm.relax import op

from .pointwise import promoted
from .site import Site, converter, dtype_of, rank_of, register_family, shape_of

Axes = int | Sequence[int] | None


def _axes(x: Any, axes: Axes) -> list[int]:
    """To PyTorch, no axes means all of them."""
    listed = [axes] if isinstance(axes, int) else axes
    return [axis % rank_of(x) for axis in listed] if listed else list(range(rank_of(x)))


def _reduce(function: Callable[..., Any], at: Site, x: Any, axes: Any = None, *_: Any) -> Any:
    x = at.tensor(x, "int32" if at.dtype == "bool" else at.wide_dtype)
    # The overloads that reduce everything have a dtype in this place.
    axes = axes if isinstance(axes, int | Sequence) else None
    return at.reshape(function(x, _axes(x, axes)), at.shape) if rank_of(x) else x


def _locate(function: Callable[..., Any], at: Site, x: Any, axis: int | None, _keep: bool) -> Any:
    x = at.tensor(x, "int32") if dtype_of(x) == "bool" else x
    return at.reshape(function(x, axis), at.shape) if rank_of(x) else at.tensor(0, "int64")


def _extreme(functions: tuple[Any, Any], at: Site, x: Any, axis: int, keep: bool) -> list[Any]:
    return [_reduce(functions[0], at, x, axis), _locate(functions[1], at, x, axis, keep)]


def _scan(function: Callable[..., Any], at: Site, x: Any, axis: int, _dtype: Any) -> Any:
    return function(at.tensor(x), axis % rank_of(x), at.dtype) if rank_of(x) else x


register_family(
    _reduce, {"sum": op.sum, "mean": op.mean, "prod": op.prod, "amax": op.max, "amin": op.min}
)
register_family(_reduce, {"max.default": op.max, "min.default": op.min})
register_family(_locate, {"argmax": op.argmax, "argmin": op.argmin})
register_family(_extreme, {"max.dim": (op.max, op.argmax), "min.dim": (op.min, op.argmin)})
register_family(_scan, {"cumsum": op.cumsum, "cumprod": op.cumprod})


@converter("any")
def any_(at: Site, x: Any, axes: Axes = None, _keep: bool = False) -> Any:
    flags = at.tensor(at.tensor(x, "bool"), "int32")
    if rank_of(x) and axes != []:
        # Unlike a maximum, a sum is defined for an empty axis.
        flags = at.reshape(op.sum(flags, _axes(x, axes)), at.shape)
    return op.greater(flags, at.tensor(0, "int32"))


@converter("var.correction")
def variance(at: Site, x: Any, axes: Axes, correction: Any, _keep: bool) -> Any:
    dtype = at.wide_dtype
    result = at.reshape(op.variance(at.tensor(x, dtype), _axes(x, axes)), at.shape)
    correction = 1 if correction is None else correction
    if not correction:
        return result
    count = at.tensor(math.prod(shape_of(x)[axis] for axis in _axes(x, axes)), dtype)
    degrees = op.maximum(op.subtract(count, at.tensor(correction, dtype)), at.tensor(0, dtype))
    return op.multiply(result, op.divide(count, degrees))


@converter("var_mean.correction")
def variance_and_mean(at: Site, x: Any, axes: Axes, correction: Any, keep: bool) -> list[Any]:
    return [variance(at, x, axes, correction, keep), _reduce(op.mean, at, x, axes)]


@converter("linalg_vector_norm")
def vector_norm(at: Site, x: Any, order: float, axes: Axes, *_: Any) -> Any:
    dtype = at.wide_dtype
    x, axes = at.emit(op.abs(at.tensor(x, dtype))), _axes(x, axes)
    if math.isinf(order):
        result = (op.max if order > 0 else op.min)(x, axes)
    elif order in (0, 1):
        result = op.sum(x if order else at.tensor(at.tensor(x, "bool"), dtype), axes)
    elif order == 2:
        result = op.sqrt(op.sum(op.multiply(x, x), axes))
    else:
        total = op.sum(op.power(x, at.tensor(order, dtype)), axes)
        result = op.power(total, at.tensor(1 / order, dtype))
    return at.reshape(result, at.shape)


@converter("topk")
def top_k(at: Site, x: Any, count: Any, axis: int, largest: bool, _sorted: bool) -> Any:
    if isinstance(count, int):
        return op.topk(x, count, axis, "both", largest, "int64")
    return [at.narrow(each, axis, 0, count) for each in sort(at, x, axis, largest)]


@converter("kthvalue")
def kth_value(at: Site, x: Any, place: Any, axis: int, _keep: bool) -> list[Any]:
    found = (at.narrow(each, axis, place - 1, 1) for each in sort(at, x, axis, False))
    return [at.reshape(each, at.shape) for each in found]


@converter("sort.default")
def sort(at: Site, x: Any, axis: int, descending: bool) -> list[Any]:
    if not rank_of(x):
        return [x, at.tensor(0, "int64")]
    order = at.emit(op.argsort(x, axis, descending, "int64"))
    return [at.emit(op.gather_elements(x, order, axis % rank_of(x))), order]


@converter("sort.stable")
def stable_sort(at: Site, x: Any, _stable: bool | None, axis: int, descending: bool) -> list[Any]:
    return sort(at, x, axis, descending)


@converter("bucketize.Tensor")
def bucketize(at: Site, x: Any, boundaries: Any, is_int32: bool, right: bool) -> Any:
    x, boundaries = promoted(at, x, boundaries)
    found = op.bucketize(x, boundaries, is_int32, right)
    if "float" not in dtype_of(x):
        return found
    # To PyTorch, a NaN is above every number.
    return op.where(op.isnan(x), at.tensor(shape_of(boundaries)[0]), at.tensor(found))


def _softmax(function: Callable[..., Any], at: Site, x: Any, axis: int, _widens: bool) -> Any:
    return at.reshape(function(at.reshape(at.tensor(x), at.shape or [1]), axis), at.shape)


register_family(_softmax, {"_softmax": op.nn.softmax, "_log_softmax": op.nn.log_softmax})
