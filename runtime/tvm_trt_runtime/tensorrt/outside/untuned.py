"""The one form outside the engine that needs no tuning: our attention, for short sequences."""

import math

from ...ir import Subgraph
from ...ir.dataflow import is_convolution, is_dynamic, kind
from ...ir.kv_cache import kv_caches
from .. import api
from ..build.passes import default_forms
from .attention import Attention
from .forms import OWN_ATTENTION, with_kernels
from .kernel import static_shape

# It was measured on the H100 and the H200 alone.
_MEASURED = "sm_90"
# TensorRT's kernel catches up as these grow. A causal query sees half of the keys.
_MOST_KEYS, _LARGEST_HEAD = 512, 64
# Less is not worth an engine for each layer.
_LEAST_QUERIES, _LEAST_SCORES = 64, 1 << 17


def may_be_cut(subgraph: Subgraph) -> bool:
    """A quick look. Images that cross a cut may be copied, so only a stem may have convolutions."""
    kinds = list(map(kind, subgraph.nodes))
    if not api.GAINS_FROM_REWRITES or "softmax" not in kinds:
        return False
    layers = subgraph.nodes[kinds.index("softmax") :]
    if any(map(is_convolution, layers)) or any(map(is_dynamic, subgraph.tensors())):
        return False
    scores = (static_shape(node.outputs[0]) for node in layers if kind(node) == "softmax")
    return any(map(_is_large, scores)) and not kv_caches(subgraph)


def untuned_cut(subgraph: Subgraph, architecture: str) -> Subgraph | None:
    """With our attention, if that is the faster for each of its layers."""
    if architecture != _MEASURED or not may_be_cut(subgraph):
        return None
    cut = with_kernels(subgraph, default_forms() | {OWN_ATTENTION})
    kernels = [node.op for node in cut.nodes if isinstance(node.op, Attention)] if cut else []
    return cut if all(map(_gains, kernels)) else None


def _is_large(scores: tuple[int, ...]) -> bool:
    return len(scores) == 4 and scores[2] >= _LEAST_QUERIES and math.prod(scores) >= _LEAST_SCORES


def _gains(kernel: Attention) -> bool:
    (*rows, size), keys = kernel.views[0].shape, kernel.views[1].shape[2]
    is_short = keys <= _MOST_KEYS * (1 + kernel.causal) and size <= _LARGEST_HEAD
    return is_short and _is_large((*rows, keys))
