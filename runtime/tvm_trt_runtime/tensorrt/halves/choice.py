"""Decides where a batch runs in halves.

The tiles that TensorRT picks for a half are hard to foresee, so most models need `tune` for it.
"""

import math
from collections.abc import Sequence

from ...ir import Node, Subgraph
from ...ir.dataflow import Dataflow, is_convolution, is_dynamic, is_relayout, kind
from .. import api
from .halving import half_of

# The names in a tuned library. The native runtime ignores them, and runs the whole batch.
ANY_IN_HALVES, TRANSFORMER_IN_HALVES = "batch_in_halves", "transformer_in_halves"
# Of the dense layers that count, and their multiply-adds. Below these it lost as often as it won.
_LEAST_ROWS, _LEAST_WIDTH, _LEAST_WORK = 2048, 512, 15e10
# In elements. Relative positions are such a gather, and lost up to 23%.
_LARGE_GATHER = 1 << 20


def untuned_forms(architecture: str) -> frozenset[str]:
    """It was measured on the H100 and the H200 alone."""
    is_measured = api.GAINS_FROM_REWRITES and architecture == "sm_90"
    return frozenset([TRANSFORMER_IN_HALVES] * is_measured)


def form_for(subgraph: Subgraph) -> str:
    return TRANSFORMER_IN_HALVES if _is_large_transformer(subgraph) else ANY_IN_HALVES


def applicable_forms(subgraphs: Sequence[Subgraph]) -> list[str]:
    return sorted({form_for(each) for each in subgraphs if half_of(each)})


def _is_large_transformer(subgraph: Subgraph) -> bool:
    """Only its stem may have convolutions."""
    kinds = list(map(kind, subgraph.nodes))
    if "softmax" not in kinds or any(map(is_dynamic, subgraph.tensors())):
        return False
    flow, layers = Dataflow(subgraph), subgraph.nodes[kinds.index("softmax") :]
    if any(is_convolution(node) or _is_large_gather(node) for node in layers):
        return False
    dense = (node for node in subgraph.nodes if kind(node) == "matmul")
    return sum(_multiply_adds(flow, node) for node in dense) >= _LEAST_WORK


def _is_large_gather(node: Node) -> bool:
    is_gather = kind(node) == "gather" and not node.inputs[0].weight
    return is_gather and math.prod(map(int, node.outputs[0].shape)) >= _LARGE_GATHER


def _multiply_adds(flow: Dataflow, matmul: Node) -> int:
    matrix = flow.origin(matmul.inputs[1], lambda node: is_relayout(node) or kind(node) == "cast")
    rows, sizes = math.prod(map(int, matmul.outputs[0].shape[:-1])), matmul.inputs[1].shape[-2:]
    is_large = rows >= _LEAST_ROWS and min(map(int, sizes)) >= _LEAST_WIDTH
    is_dense = matrix.weight and matrix.dtype == "float16"
    return rows * math.prod(map(int, sizes)) if is_dense and is_large else 0
