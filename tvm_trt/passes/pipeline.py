"""The compile-time passes, in order."""

from tvm_trt_runtime.ir.rewriter import Pass

from .context import CompileContext
from .convolution import fold_batch_norm, fold_bias
from .gelu import fuse_gelu
from .layer_norm import fuse_layer_norm
from .precision.autocast import autocast
from .quantization.quantize import quantize

PASSES: tuple[Pass[CompileContext], ...] = (
    fold_bias,
    fold_batch_norm,
    fuse_layer_norm,
    fuse_gelu,
    quantize,
    autocast,
)
