"""Matmuls, normalisation and attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm.ir import prim
from tvm.relax import op

from tvm_trt_runtime.ir.sizes import is_static

from ...lowering import Dim, Shape, Unsupported
from ..relax_graph import Tensor
from .pointwise import scaled
from .site import Site, converter


@converter("matmul", "mm", "bmm")
def matmul(at: Site, left: Tensor, right: Tensor) -> Tensor:
    return at.tensor(left) @ at.tensor(right)


@converter("linear")
def linear(at: Site, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    result = matmul(at, x, weight.apply(op.permute_dims))
    return result + at.tensor(bias) if bias else result


@converter("addmm")
def addmm(at: Site, bias: Tensor, left: Tensor, right: Tensor, beta: float, alpha: float) -> Any:
    result = scaled(at, matmul(at, left, right), alpha)
    return result + scaled(at, at.tensor(bias), beta) if beta else result


def _affine(at: Site, weight: Any, bias: Any, shape: Sequence[Any]) -> tuple[Tensor, Tensor]:
    """Relax's norms take both, also where the model has none."""
    if not is_static(shape):
        raise Unsupported("the normalised sizes must be static")
    return at.tensor(weight or np.ones(shape)), at.tensor(bias or np.zeros(shape))


@converter("layer_norm")
def layer_norm(
    at: Site, x: Tensor, shape: Shape, weight: Any, bias: Any, epsilon: float, *_: Any
) -> Tensor:
    axes = list(range(x.rank - len(shape), x.rank))
    if weight is None and bias is None and not is_static(shape):
        return _standardized(at, x, axes, epsilon)
    return at.tensor(x).apply(op.nn.layer_norm, *_affine(at, weight, bias, shape), axes, epsilon)


@converter("native_layer_norm")
def native_layer_norm(at: Site, *arguments: Any) -> list[Any]:
    return [layer_norm(at, *arguments), None, None]


def _image_operands(at: Site, x: Tensor, weight: Any, bias: Any, channels: Dim) -> list[Tensor]:
    """Relax's norms of images take no bfloat16."""
    dtype = "float32" if at.dtype == "bfloat16" else at.dtype
    return [each.cast(dtype) for each in (x, *_affine(at, weight, bias, [channels]))]


@converter("instance_norm")
def instance_norm(at: Site, x: Tensor, weight: Any, bias: Any, *arguments: Any) -> Tensor:
    """In float64, or with running statistics or dynamic channels, it is decomposed."""
    *_, epsilon, _uses_cudnn = arguments
    operands = _image_operands(at, x, weight, bias, x.shape[1])
    result = at.graph.call(op.nn.instance_norm, *operands, 1, list(range(2, x.rank)), epsilon)
    return at.tensor(result)


@converter("native_group_norm")
def group_norm(at: Site, x: Tensor, weight: Any, bias: Any, *arguments: Any) -> list[Any]:
    _batch, channels, _area, groups, epsilon = arguments
    x = x.unsqueeze([2]) if x.rank == 2 else x
    operands = _image_operands(at, x, weight, bias, channels)
    result = at.graph.call(op.nn.group_norm, *operands, groups, 1, list(range(2, x.rank)), epsilon)
    return [result.reshape(at.shape), None, None]


@converter("_native_batch_norm_legit_no_training")
def batch_norm(at: Site, x: Tensor, weight: Any, bias: Any, *arguments: Any) -> list[Any]:
    mean, variance, _momentum, epsilon = arguments
    operands = [x, *_affine(at, weight, bias, [at.shape[1]]), *map(at.tensor, (mean, variance))]
    call = op.nn.batch_norm(*at.graph.express(operands), 1, epsilon, training=False)
    return [at.graph.emit_all(call)[0], None, None]


@converter("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    at: Site, x: Tensor, weight: Any, bias: Any, _training: bool, _momentum: float, epsilon: float
) -> list[Any]:
    """A decomposed instance norm arrives as this too."""
    result = _standardized(at, x, [0, *range(2, x.rank)], epsilon)
    result = result * at.tensor(weight).along(1, x.rank) if weight else result
    return [result + at.tensor(bias).along(1, x.rank) if bias else result, None, None]


def _standardized(at: Site, x: Tensor, axes: list[int], epsilon: float) -> Tensor:
    x = at.wide(x)
    centred = x - x.apply(op.mean, axes, keepdims=True)
    variance = (centred * centred).apply(op.mean, axes, keepdims=True)
    return at.tensor(centred * (variance + epsilon).apply(op.rsqrt))


@converter("scaled_dot_product_attention")
def attention(at: Site, query: Tensor, key: Tensor, value: Tensor, *arguments: Any) -> Tensor:
    mask, dropout, is_causal, scale, is_grouped = arguments
    if dropout:
        raise Unsupported("its dropout is random: call eval() on the model before exporting it")
    if is_grouped:
        key, value = (_repeat_heads(each, query.shape[-3]) for each in (key, value))
    depth = query.shape[-1]
    if scale is None:
        scale = depth**-0.5 if isinstance(depth, int) else at.tensor(depth).apply(op.rsqrt)
    operands = [at.tensor(each) for each in (query, key, value)]
    is_plain = all(x.rank == 4 and x.has_shape(at.shape[:2] + x.shape[2:]) for x in operands)
    # Relax's op broadcasts nothing, and gives NaN for a row that a mask hides wholly.
    if is_plain and mask is None and isinstance(scale, float):
        return at.graph.call(
            op.nn.attention,
            *(each.permute([0, 2, 1, 3]) for each in operands),
            scale=prim.FloatImm("float64", scale),
            causal_mask="TopLeft" if is_causal else None,
        ).permute([0, 2, 1, 3])
    if is_causal:
        mask = at.arange(key.shape[-2]) <= at.arange(query.shape[-2]).along(0, 2)
    scores = matmul(at, scaled(at, operands[0], scale), key.permute([*range(key.rank - 2), -1, -2]))
    if mask is None:
        return matmul(at, scores.apply(op.nn.softmax), value)
    mask = at.tensor(0).where(mask, -np.inf) if mask.dtype == "bool" else at.tensor(mask)
    weights = (scores + mask).apply(op.nn.softmax)
    return matmul(at, at.tensor(0).where(weights.apply(op.isnan), weights), value)


def _repeat_heads(x: Tensor, heads: Dim) -> Tensor:
    *batch, own, length, depth = x.shape
    if x.graph.are_equal(own, heads):
        return x
    repeated = x.unsqueeze([-3]).expand([*batch, own, heads // own, length, depth])
    return repeated.reshape([*batch, heads, length, depth])
