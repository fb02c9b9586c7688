"""Ops that are stated in PyTorch's simpler ones, where its own table has no such form."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten

# A scan takes a step for each doubling of its length, and no axis in an engine is longer.
_LONGEST_SCAN = 1 << 31


def _distances(left: Any, right: Any, order: float, _mode: int | None = None) -> Any:
    """From the differences, as the form with a matmul loses the digits of near points."""
    return torch.linalg.vector_norm(left.unsqueeze(-2) - right.unsqueeze(-3), order, -1)


def _bilinear(left: Any, right: Any, weight: Any, bias: Any = None) -> Any:
    halves = (left @ weight.transpose(0, 1).flatten(1)).unflatten(-1, (len(weight), -1))
    result = (halves * right.unsqueeze(-2)).sum(-1)
    return result if bias is None else result + bias


def _without_nan(choose: Callable[..., Any], left: Any, right: Any) -> Any:
    return torch.where(right.isnan(), left, torch.where(left.isnan(), right, choose(left, right)))


def _shifts(x: Any, axis: int) -> Iterator[Any]:
    """For each step of a parallel scan, the place that each element joins, if it is not below 0."""
    distance = 1
    while not statically_known_true(x.shape[axis] <= distance) and distance < _LONGEST_SCAN:
        yield torch.arange(x.shape[axis], device=x.device) - distance
        distance *= 2


def _running_extreme(beats: Callable[..., Any], x: Any, axis: int) -> tuple[Any, Any]:
    """The last of equal values wins, and so does a NaN."""
    best = torch.atleast_1d(x).transpose(axis, -1)
    places = torch.arange(best.shape[-1], device=x.device).expand(best.shape)
    for sources in _shifts(best, -1):
        earlier, theirs = (each.index_select(-1, sources.clamp(min=0)) for each in (best, places))
        keeps = beats(best, earlier) | best.isnan()
        best, places = best.where(keeps, earlier), places.where(keeps, theirs)
    return best.transpose(axis, -1).reshape(x.shape), places.transpose(axis, -1).reshape(x.shape)


def _running_log_sum(x: Any, axis: int) -> Any:
    total = torch.atleast_1d(x).transpose(axis, -1)
    for sources in _shifts(total, -1):
        joined = total.logaddexp(total.index_select(-1, sources.clamp(min=0)))
        total = joined.where(sources >= 0, total)
    return total.transpose(axis, -1).reshape(x.shape)


def _search_sorted(
    edges: Any,
    values: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Any = None,
) -> Any:
    """A count of the edges below each value, for which their order does not matter."""
    edges, values = edges.unsqueeze(-2) if edges.ndim > 1 else edges, values.unsqueeze(-1)
    is_beyond = edges > values if right or side == "right" else edges >= values
    return (~is_beyond).sum(-1, dtype=torch.int32 if out_int32 else torch.int64)


def _scatter_reduce(
    x: Any, axis: int, places: Any, source: Any, how: str, *, include_self: bool = True
) -> Any:
    if how != "mean" and include_self:
        return NotImplemented
    counts = torch.zeros_like(x, dtype=torch.int32)
    counts = counts.scatter_add(axis, places, torch.ones_like(places, dtype=torch.int32))
    if not include_self:
        is_sum = how in ("sum", "mean")
        # Any of the values that reach a place may start its maximum or minimum.
        start = 0 if is_sum else 1 if how == "prod" else x.scatter(axis, places, source)
        x = torch.where(counts > 0, start, x)
    if how != "mean":
        return x.scatter_reduce(axis, places, source, how)
    counts, rounding = (
        (counts + int(include_self)).clamp(min=1),
        None if x.is_floating_point() else "floor",
    )
    return x.scatter_add(axis, places, source).div(counts, rounding_mode=rounding)


def _index_reduce(
    x: Any, axis: int, places: Any, source: Any, how: str, *, include_self: bool = True
) -> Any:
    if not x.ndim:
        return NotImplemented
    places = places.long().reshape(-1, *[1] * (x.ndim - axis % x.ndim - 1)).expand(source.shape)
    return x.scatter_reduce(axis, places, source, how, include_self=include_self)


def _instance_norm(x: Any, *arguments: Any) -> Any:
    """PyTorch makes a batch norm of it, which TensorRT's layer cannot be found in."""
    weight, bias, mean, variance, uses_own_statistics, _momentum, epsilon, _cudnn = arguments
    if not uses_own_statistics:
        return torch.nn.functional.batch_norm(x, mean, variance, weight, bias, eps=epsilon)
    is_plain = mean is None and variance is None
    if is_plain and isinstance(x.shape[1], int) and x.dtype != torch.float64:
        return NotImplemented
    # `decompose` would come back here.
    own = torch._C.DispatchKey.CompositeImplicitAutograd
    return aten.instance_norm.default._op_dk(own, x, *arguments)


DECOMPOSITIONS = {
    aten.cdist.default: lambda left, right, p=2.0, compute_mode=None: _distances(left, right, p),
    aten._cdist_forward.default: _distances,
    aten.dist.default: lambda left, right, p=2: torch.linalg.vector_norm(
        (left - right).flatten(), p
    ),
    aten.bilinear.default: _bilinear,
    aten.fmax.default: functools.partial(_without_nan, torch.maximum),
    aten.fmin.default: functools.partial(_without_nan, torch.minimum),
    aten.cummax.default: functools.partial(_running_extreme, torch.ge),
    aten.cummin.default: functools.partial(_running_extreme, torch.le),
    aten.logcumsumexp.default: _running_log_sum,
    aten.searchsorted.Tensor: _search_sorted,
    aten.scatter_reduce.two: _scatter_reduce,
    aten.index_reduce.default: _index_reduce,
    aten.instance_norm.default: _instance_norm,
    **torch._decomp.get_decompositions(
        [aten.addmv, aten.narrow_copy, aten.permute_copy, aten.view_copy, aten.unbind_copy]
    ),
}
