"""Matmuls."""

from tvm.relax import op

from ...relax_graph import Tensor
from ..node import Node, converter


@converter("MatMul")
def matmul(node: Node) -> Tensor:
    return node.input(0) @ node.input(1)


@converter("Gemm")
def gemm(node: Node) -> Tensor:
    attrs, bias = node.attrs, node.optional(2)
    left, right = (
        each.permute([*range(each.rank - 2), -1, -2]) if attrs[flag] else each
        for each, flag in ((node.input(0), "transA"), (node.input(1), "transB"))
    )
    result = _scaled(left @ right, attrs["alpha"])
    return result if bias is None or attrs["beta"] == 0 else result + _scaled(bias, attrs["beta"])


def _scaled(tensor: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return tensor
    if tensor.is_float or factor.is_integer():
        return tensor * factor
    return (tensor.cast("float64") * factor).cast(tensor.dtype)


@converter("Einsum")
def einsum(node: Node) -> Tensor:
    return node.graph.call(op.einsum, node.tensors(), node.attrs["equation"].replace(" ", ""))
