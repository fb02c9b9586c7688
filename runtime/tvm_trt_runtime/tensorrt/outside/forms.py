"""The forms outside the engine, by the names that a tuned library holds."""

import importlib.util
from collections.abc import Collection, Sequence

from ...ir import Subgraph
from ...ir.dataflow import is_dynamic
from ...ir.kv_cache import kv_caches
from ...ir.rewriter import Pass, PassContext, run_passes
from ..build.passes import chosen_rewrites, default_forms
from ..build.rewrites.attention_layer import attention_layer, causal_attention_layer
from ..build.rewrites.matmuls import merge_plain_qkv, merge_qkv
from . import attention, cublaslt, cudnn, depthwise, fp8
from .images import cancel_transpositions, store_branching_images

OWN_ATTENTION = "nvrtc:attention"
# The native runtime knows them by the colon. `tune` tries them in this order, as its time allows.
FORMS: dict[str, tuple[Pass[PassContext], ...]] = {
    "cublaslt:fp8_matmul": (cublaslt.fp8_matmul, fp8.merge_projections, fp8.move_in_float16),
    "nvrtc:depthwise_convolution": (depthwise.depthwise_convolution,),
    "cudnn:attention": (cudnn.attention,),
    OWN_ATTENTION: (attention.attention,),
    "cublaslt:matmul": (cublaslt.matmul,),
    "cublaslt:matmul_before_activation": (cublaslt.matmul_before_activation,),
}
# A tuned library may hold this name. Our kernel is faster than cuDNN's, and stands in for it.
_FORMER = "cudnn:depthwise_convolution"
FORMS[_FORMER] = (depthwise.depthwise_convolution,)
_MODULES = {"cudnn": "cudnn", "cublaslt": "nvmath", "nvrtc": "cuda.bindings"}


def missing_package(form: str) -> str | None:
    module = _MODULES["nvrtc" if form == _FORMER else form.partition(":")[0]]
    if importlib.util.find_spec(module):
        return None
    return f"{module} is not installed: pip install 'tvm_trt[kernels]'"


def with_kernels(subgraph: Subgraph, forms: Collection[str]) -> Subgraph | None:
    """After the rewrites among `forms`, if any of the others then applies."""
    chosen = [each for name, passes in FORMS.items() if name in forms for each in passes]
    if not chosen or subgraph.bodies() or any(map(is_dynamic, subgraph.tensors())):
        return None
    # An engine copies the results that are given twice, or that nothing computes.
    computed = {each for node in subgraph.nodes for each in node.outputs}
    if kv_caches(subgraph) or len(computed & set(subgraph.outputs)) < len(subgraph.outputs):
        return None
    rewrites = chosen_rewrites(frozenset(forms))
    if merge_qkv in rewrites:
        rewrites.insert(rewrites.index(merge_qkv), merge_plain_qkv)
    layers = [causal_attention_layer, attention_layer]
    if cudnn.attention in chosen:
        rewrites += layers
    elif attention.attention in chosen:
        # It reads attention as it is written out. The engines still make layers of the rest.
        rewrites = [each for each in rewrites if each not in layers]
    rewrites.append(store_branching_images)
    result = start = run_passes(rewrites, subgraph, PassContext()).subgraph
    for each in chosen:
        if rewritten := each(result, PassContext()):
            result = rewritten.subgraph
    if result is start:
        return None
    shorter = cancel_transpositions(result, PassContext())
    return shorter.subgraph if shorter else result


def applicable_forms(subgraphs: Sequence[Subgraph]) -> list[str]:
    return [
        name
        for name in FORMS
        if name != _FORMER
        and any(with_kernels(each, default_forms() | {name}) for each in subgraphs)
    ]
