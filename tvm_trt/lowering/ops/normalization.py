"""Normalizations. Their statistics are float32 whatever the data's dtype."""

from collections.abc import Iterable, Sequence

import numpy as np

from tvm_trt_runtime.ir import primitives as p

from ..builder import GraphBuilder, normalize_axis
from ..constants import stored_if_constant
from ..values import Unsupported, Value
from .reductions import sorted_axes

# The scale and the bias, of which either may be absent.
Affine = tuple[Value | None, Value | None]


def batch_norm(
    graph: GraphBuilder,
    data: Value,
    affine: Affine,
    statistics: Sequence[Value],
    axis: int,
    epsilon: float,
) -> Value:
    """One product and one sum per channel, from a given mean and variance."""
    scale, bias = affine
    mean, variance = (graph.cast(value, "float32") for value in statistics)
    gain = 1 if scale is None else graph.cast(scale, "float32")
    factor = graph.binary("div", gain, _deviation(graph, variance, epsilon))
    offset = 0 if bias is None else graph.cast(bias, "float32")
    shift = graph.binary("sub", offset, graph.binary("mul", mean, factor))
    factor, shift = (stored_if_constant(graph.cast(value, data.dtype)) for value in (factor, shift))
    return _affine(graph, data, (factor, shift), [axis])


def moments(graph: GraphBuilder, data: Value, axes: Sequence[int]) -> tuple[Value, Value, Value]:
    """The mean, the data less its mean, and the variance, in float32 and with the axes kept."""
    wide = graph.cast(data, "float32")
    mean = graph.reduce("mean", wide, axes, keep_dims=True)
    centred = graph.binary("sub", wide, mean)
    squares = graph.binary("mul", centred, centred)
    return mean, centred, graph.reduce("mean", squares, axes, keep_dims=True)


def layer_norm(
    graph: GraphBuilder, data: Value, affine: Affine, axes: Iterable[int], epsilon: float
) -> Value:
    axes = sorted_axes(data, axes)
    extents = [size for axis in axes if isinstance(size := data.shape[axis], int) and size]
    # TensorRT's layer is for trailing axes of fixed size, behind at least one other.
    if not extents or axes != list(range(max(data.rank - len(extents), 1), data.rank)):
        return _affine(graph, _standardized(graph, data, axes, epsilon), affine, axes)
    scale = affine[0] or graph.constant(np.ones(extents), data.dtype)
    bias = affine[1] or graph.constant(np.zeros(extents), data.dtype)
    operands = [data, *(_along(graph, value, data, axes) for value in (scale, bias))]
    return graph.emit(p.Normalization(tuple(axes), epsilon), operands, data.dtype, data.shape)


def instance_norm(
    graph: GraphBuilder,
    data: Value,
    affine: Affine,
    channel_axis: int,
    axes: Sequence[int],
    epsilon: float,
) -> Value:
    return _affine(graph, _standardized(graph, data, axes, epsilon), affine, [channel_axis])


def group_norm(
    graph: GraphBuilder,
    data: Value,
    affine: Affine,
    channel_axis: int,
    axes: Iterable[int],
    epsilon: float,
    groups: int,
) -> Value:
    """Normalizes over each group of channels together with `axes`."""
    channel = normalize_axis(channel_axis, data.rank)
    split = (groups, data.shape[channel] // groups)
    grouped = graph.reshape(data, data.shape[:channel] + split + data.shape[channel + 1 :])
    reduced = [channel + 1, *(axis + (axis >= channel) for axis in sorted_axes(data, axes))]
    result = graph.reshape(_standardized(graph, grouped, reduced, epsilon), data.shape)
    return _affine(graph, result, affine, [channel])


def rms_norm(
    graph: GraphBuilder, data: Value, scale: Value, axes: Sequence[int], epsilon: float
) -> Value:
    wide = graph.cast(data, "float32")
    power = graph.reduce("mean", graph.binary("mul", wide, wide), axes, keep_dims=True)
    unit = graph.binary("mul", wide, graph.unary("recip", _deviation(graph, power, epsilon)))
    return graph.cast(_affine(graph, unit, (scale, None), axes), data.dtype)


def _deviation(graph: GraphBuilder, variance: Value, epsilon: float) -> Value:
    return graph.unary("sqrt", graph.binary("add", variance, epsilon))


def _standardized(graph: GraphBuilder, data: Value, axes: Sequence[int], epsilon: float) -> Value:
    _, centred, variance = moments(graph, data, axes)
    factor = graph.unary("recip", _deviation(graph, variance, epsilon))
    return graph.cast(graph.binary("mul", centred, factor), data.dtype)


def _along(graph: GraphBuilder, parameter: Value, data: Value, axes: Iterable[int]) -> Value:
    """A parameter that runs along `axes` of the data, in the data's rank and dtype."""
    axes = sorted_axes(data, axes)
    if parameter.rank != len(axes):
        raise Unsupported("a scale or bias does not have the rank of its axes")
    others = (axis for axis in range(data.rank) if axis not in axes)
    return graph.unsqueeze(graph.cast(parameter, data.dtype), *others)


def _affine(graph: GraphBuilder, data: Value, affine: Affine, axes: Sequence[int]) -> Value:
    scale, bias = affine
    if scale:
        data = graph.binary("mul", data, _along(graph, scale, data, axes))
    if bias:
        data = graph.binary("add", data, _along(graph, bias, data, axes))
    return data
