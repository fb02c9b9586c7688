"""Products, normalisation and attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm.ir import prim
from tvm.relax import op

from .pointwise import scaled
from .site import Site, converter, dtype_of, is_static, rank_of, shape_of
from .symbols import Refused


@converter("matmul", "mm", "bmm")
def matmul(at: Site, left: Any, right: Any) -> Any:
    return op.matmul(at.tensor(left), at.tensor(right))


@converter("linear")
def linear(at: Site, x: Any, weight: Any, bias: Any) -> Any:
    product = matmul(at, x, op.permute_dims(weight))
    return product if bias is None else op.add(product, at.tensor(bias))


@converter("addmm")
def addmm(at: Site, bias: Any, left: Any, right: Any, beta: float, alpha: float) -> Any:
    product = scaled(at, matmul(at, left, right), alpha)
    return op.add(product, scaled(at, at.tensor(bias), beta)) if beta else product


def _affine(at: Site, weight: Any, bias: Any, shape: Sequence[Any]) -> tuple[Any, Any]:
    """Relax's norms take both, also where the model has none."""
    if not is_static(shape):
        raise Refused("the normalised sizes must be static")
    return (
        at.tensor(np.ones(shape) if weight is None else weight),
        at.tensor(np.zeros(shape) if bias is None else bias),
    )


@converter("layer_norm")
def layer_norm(
    at: Site, x: Any, shape: Sequence[Any], weight: Any, bias: Any, epsilon: float, *_: Any
) -> Any:
    axes = list(range(rank_of(x) - len(shape), rank_of(x)))
    if weight is None and bias is None and not is_static(shape):
        return _standardized(at, x, axes, epsilon)
    return op.nn.layer_norm(at.tensor(x), *_affine(at, weight, bias, shape), axes, epsilon)


@converter("native_layer_norm")
def native_layer_norm(at: Site, *arguments: Any) -> list[Any]:
    return [layer_norm(at, *arguments), None, None]


@converter("native_group_norm")
def group_norm(at: Site, x: Any, weight: Any, bias: Any, *arguments: Any) -> list[Any]:
    _batch, channels, _area, groups, epsilon = arguments
    x = at.reshape(x, [*at.shape, 1]) if rank_of(x) == 2 else x
    axes = list(range(2, rank_of(x)))
    # Relax's op takes no bfloat16.
    dtype = "float32" if at.dtype == "bfloat16" else at.dtype
    operands = (at.tensor(each, dtype) for each in (x, *_affine(at, weight, bias, [channels])))
    result = op.nn.group_norm(*operands, groups, 1, axes, epsilon)
    return [at.reshape(result, at.shape), None, None]


@converter("_native_batch_norm_legit_no_training")
def batch_norm(at: Site, x: Any, weight: Any, bias: Any, *arguments: Any) -> list[Any]:
    mean, variance, _momentum, epsilon = arguments
    affine, statistics = _affine(at, weight, bias, [at.shape[1]]), map(at.tensor, (mean, variance))
    results = at.emit(op.nn.batch_norm(x, *affine, *statistics, 1, epsilon, training=False))
    return [results[0], None, None]


@converter("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    at: Site, x: Any, weight: Any, bias: Any, _training: bool, _momentum: float, epsilon: float
) -> list[Any]:
    """Instance norm arrives as this too."""
    result = _standardized(at, x, [0, *range(2, rank_of(x))], epsilon)
    for combine, operand in ((op.multiply, weight), (op.add, bias)):
        if operand is not None:
            result = combine(result, per_channel(at, operand))
    return [result, None, None]


def per_channel(at: Site, vector: Any) -> Any:
    return at.reshape(at.tensor(vector), [at.shape[1]] + [1] * (len(at.shape) - 2))


def _standardized(at: Site, x: Any, axes: list[int], epsilon: float) -> Any:
    dtype = at.wide_dtype
    x = at.tensor(x, dtype)
    centred = at.emit(op.subtract(x, op.mean(x, axes, keepdims=True)))
    variance = op.mean(op.multiply(centred, centred), axes, keepdims=True)
    return at.tensor(op.multiply(centred, op.rsqrt(op.add(variance, at.tensor(epsilon, dtype)))))


@converter("scaled_dot_product_attention")
def attention(at: Site, query: Any, key: Any, value: Any, mask: Any, *arguments: Any) -> Any:
    dropout, is_causal, scale, is_grouped = arguments
    if dropout:
        raise Refused("its dropout is random: call eval() on the model before exporting it")
    if is_grouped:
        key, value = (_repeat_heads(at, each, shape_of(query)[-3]) for each in (key, value))
    depth = shape_of(query)[-1]
    if scale is None:
        scale = depth**-0.5 if isinstance(depth, int) else op.rsqrt(at.tensor(depth))
    operands = [at.tensor(each) for each in (query, key, value)]
    is_plain = all(
        rank_of(each) == 4 and at.has_shape(each, [*at.shape[:2], *shape_of(each)[2:]])
        for each in operands
    )
    # Relax's op broadcasts nothing, and gives NaN for a row that a mask hides wholly.
    if is_plain and mask is None and isinstance(scale, float):
        result = op.nn.attention(
            *(at.permute(each, [0, 2, 1, 3]) for each in operands),
            scale=prim.FloatImm("float64", scale),
            causal_mask="TopLeft" if is_causal else None,
        )
        return at.permute(result, [0, 2, 1, 3])
    if is_causal:
        rows, columns = (shape_of(each)[-2] for each in (query, key))
        mask = at.emit(op.less_equal(at.arange(columns), at.reshape(at.arange(rows), [rows, 1])))
    rank = rank_of(key)
    keys = at.permute(key, [*range(rank - 2), rank - 1, rank - 2])
    scores = matmul(at, scaled(at, operands[0], scale), keys)
    if mask is None:
        return matmul(at, op.nn.softmax(scores), value)
    if dtype_of(mask) == "bool":
        mask = op.where(mask, at.tensor(0), at.tensor(-np.inf))
    weights = at.emit(op.nn.softmax(op.add(scores, at.tensor(mask))))
    return matmul(at, op.where(op.isnan(weights), at.tensor(0), weights), value)


def _repeat_heads(at: Site, x: Any, heads: Any) -> Any:
    *batch, own, length, depth = shape_of(x)
    if at.symbols.are_equal(own, heads):
        return x
    spread = at.reshape(x, [*batch, own, 1, length, depth])
    repeated = at.broadcast(spread, [*batch, own, heads // own, length, depth])
    return at.reshape(repeated, [*batch, heads, length, depth])
