"""Convolution, pooling and grid sampling."""

from collections.abc import Sequence
from typing import Any

from tvm.relax import op

from .layers import per_channel
from .site import Site, converter, is_size, rank_of, register_family, shape_of
from .symbols import Refused


def _each_axis(values: Sequence[int], count: int) -> list[int]:
    """One value stands for all axes."""
    return list(values) * (count // len(values))


@converter("convolution")
def convolution(at: Site, x: Any, weight: Any, bias: Any, *arguments: Any) -> Any:
    strides, padding, dilation, is_transposed, output_padding, groups = arguments
    count = rank_of(weight) - 2
    settings = {"strides": strides, "padding": padding, "dilation": dilation}
    if is_transposed:
        settings["output_padding"] = output_padding
    function = getattr(op.nn, f"conv{count}d{'_transpose' if is_transposed else ''}")
    settings = {name: _each_axis(values, count) for name, values in settings.items()}
    result = function(at.tensor(x), at.tensor(weight), groups=groups, **settings)
    return result if bias is None else op.add(result, per_channel(at, bias))


def _pool(at: Site, name: str, count: int, x: Any, **settings: Any) -> Any:
    is_batched = rank_of(x) == count + 2
    x = x if is_batched else at.reshape(x, [1, *shape_of(x)])
    result = at.emit(getattr(op.nn, f"{name}{count}d")(x, **settings))
    return result if is_batched else op.squeeze(result, [0])


def _window(count: int, size: Any, strides: Any, padding: Any, ceil_mode: bool) -> dict[str, Any]:
    lists = {"pool_size": size, "strides": strides or size, "padding": padding}
    return {"ceil_mode": ceil_mode, **{key: _each_axis(each, count) for key, each in lists.items()}}


def _max_pool(count: int, at: Site, x: Any, *arguments: Any) -> Any:
    size, strides, padding, dilation, ceil_mode = arguments
    window = _window(count, size, strides, padding, ceil_mode)
    result = _pool(at, "max_pool", count, x, dilation=_each_axis(dilation, count), **window)
    return [result, None] if len(at.examples) == 2 else result


def _average_pool(count: int, at: Site, x: Any, *arguments: Any) -> Any:
    size, strides, padding, ceil_mode, counts_padding, *divisor = arguments
    if any(divisor):
        raise Refused("divisor_override is not supported")
    window = _window(count, size, strides, padding, ceil_mode)
    return _pool(at, "avg_pool", count, x, count_include_pad=counts_padding, **window)


def _adaptive_average_pool(count: int, at: Site, x: Any, _size: Any) -> Any:
    sizes = at.shape[-count:]
    if all(is_size(size, 1) for size in sizes):
        return op.mean(x, list(range(rank_of(x) - count, rank_of(x))), keepdims=True)
    return _pool(at, "adaptive_avg_pool", count, x, output_size=sizes)


def _adaptive_max_pool(count: int, at: Site, x: Any, _size: Any) -> list[Any]:
    kept, sizes = at.shape[:-count], zip(shape_of(x)[-count:], at.shape[-count:], strict=True)
    split = []
    for size, wanted in sizes:
        if not at.symbols.are_equal(size % wanted, 0):
            raise Refused("the sizes of the result must divide those of the operand")
        split += [wanted, size // wanted]
    windows = list(range(len(kept) + 1, len(kept) + 2 * count, 2))
    return [op.max(at.reshape(x, kept + split), windows), None]


def _ranks(*names: str) -> dict[str, int]:
    return {name.format(count): count for name in names for count in (1, 2, 3)}


register_family(_max_pool, _ranks("max_pool{}d", "max_pool{}d_with_indices"))
register_family(_average_pool, _ranks("avg_pool{}d"))
register_family(_adaptive_max_pool, _ranks("adaptive_max_pool{}d"))
register_family(_adaptive_average_pool, _ranks("adaptive_avg_pool{}d", "_adaptive_avg_pool{}d"))


@converter("grid_sampler_2d")
def grid_sample(at: Site, x: Any, grid: Any, method: int, padding: int, aligns: bool) -> Any:
    return op.image.grid_sample(
        x,
        at.permute(grid, [0, 3, 1, 2]),
        ("bilinear", "nearest", "bicubic")[method],
        "NCHW",
        ("zeros", "border", "reflection")[padding],
        aligns,
    )
