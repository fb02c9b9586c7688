"""The compile-time passes, in order."""

from tvm_trt_runtime.ir import Subgraph
from tvm_trt_runtime.ir.rewriter import Pass, Rewritten

from .bodies import in_bodies
from .context import CompileContext
from .convolution import fold_batch_norm, fold_bias
from .gelu import fuse_gelu
from .int4 import pack_int4
from .layer_norm import fuse_layer_norm
from .precision.autocast import autocast
from .precision.tf32 import avoid_tf32
from .quantization.quantize import quantize


def rewrite_bodies(subgraph: Subgraph, context: CompileContext) -> Rewritten | None:
    return in_bodies(PASSES, subgraph, context)


PASSES: tuple[Pass[CompileContext], ...] = (
    rewrite_bodies,
    pack_int4,
    fold_bias,
    fold_batch_norm,
    fuse_layer_norm,
    fuse_gelu,
    quantize,
    autocast,
    avoid_tf32,
)
