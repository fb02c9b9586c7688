"""Convolution, pooling and grid sampling."""

from typing import Any

from tvm.relax import op

from ...lowering import Dim, Unsupported
from ...lowering.ops.windows import per_axis
from ..relax_graph import Tensor
from .site import Site, converter, register_family


@converter("convolution")
def convolution(at: Site, x: Tensor, weight: Tensor, bias: Any, *arguments: Any) -> Any:
    strides, padding, dilation, is_transposed, output_padding, groups = arguments
    count = weight.rank - 2
    settings = {"strides": strides, "padding": padding, "dilation": dilation}
    if is_transposed:
        settings["output_padding"] = output_padding
    function = getattr(op.nn, f"conv{count}d{'_transpose' if is_transposed else ''}")
    settings = {name: per_axis(values, count) for name, values in settings.items()}
    result = at.tensor(x).apply(function, at.tensor(weight), groups=groups, **settings)
    return result + at.tensor(bias).along(1, result.rank) if bias else result


def _pool(name: str, count: int, x: Tensor, **settings: Any) -> Any:
    batch = [] if x.rank == count + 2 else [0]
    return x.unsqueeze(batch).apply(getattr(op.nn, f"{name}{count}d"), **settings).squeeze(batch)


def _window(count: int, size: Any, strides: Any, padding: Any, ceil_mode: bool) -> dict[str, Any]:
    lists = {"pool_size": size, "strides": strides or size, "padding": padding}
    return {"ceil_mode": ceil_mode, **{key: per_axis(each, count) for key, each in lists.items()}}


def _max_pool(count: int, at: Site, x: Tensor, *arguments: Any) -> Any:
    size, strides, padding, dilation, ceil_mode = arguments
    window = _window(count, size, strides, padding, ceil_mode)
    result = _pool("max_pool", count, x, dilation=per_axis(dilation, count), **window)
    return [result, None] if len(at.examples) == 2 else result


def _average_pool(count: int, at: Site, x: Tensor, *arguments: Any) -> Any:
    size, strides, padding, ceil_mode, counts_padding, *divisor = arguments
    if any(divisor):
        raise Unsupported("divisor_override is not supported")
    window = _window(count, size, strides, padding, ceil_mode)
    return _pool("avg_pool", count, x, count_include_pad=counts_padding, **window)


def _adaptive_average_pool(count: int, at: Site, x: Tensor, _size: Any) -> Any:
    sizes = at.shape[-count:]
    if set(sizes) == {1}:
        return x.apply(op.mean, list(range(x.rank - count, x.rank)), keepdims=True)
    return _pool("adaptive_avg_pool", count, x, output_size=at.graph.express(sizes))


def _adaptive_max_pool(count: int, at: Site, x: Tensor, _size: Any) -> list[Any]:
    kept, sizes = at.shape[:-count], zip(x.shape[-count:], at.shape[-count:], strict=True)
    split: list[Dim] = []
    for size, wanted in sizes:
        if not at.graph.are_equal(size % wanted, 0):
            raise Unsupported("the sizes of the result must divide those of the operand")
        split += [wanted, size // wanted]
    windows = list(range(len(kept) + 1, len(kept) + 2 * count, 2))
    return [x.reshape([*kept, *split]).apply(op.max, windows), None]


def _ranks(*names: str) -> dict[str, int]:
    return {name.format(count): count for name in names for count in (1, 2, 3)}


register_family(_max_pool, _ranks("max_pool{}d", "max_pool{}d_with_indices"))
register_family(_average_pool, _ranks("avg_pool{}d"))
register_family(_adaptive_max_pool, _ranks("adaptive_max_pool{}d"))
register_family(_adaptive_average_pool, _ranks("adaptive_avg_pool{}d", "_adaptive_avg_pool{}d"))


@converter("grid_sampler_2d")
def grid_sample(at: Site, x: Tensor, grid: Tensor, method: int, padding: int, aligns: bool) -> Any:
    return x.apply(
        op.image.grid_sample,
        grid.permute([0, 3, 1, 2]),
        ("bilinear", "nearest", "bicubic")[method],
        "NCHW",
        ("zeros", "border", "reflection")[padding],
        aligns,
    )
