"""Rules for convolutions."""

from ...lowering.ops.convolution import LIMITS, OPS, convolution
from .table import decline, rule

rule(*OPS, limits=LIMITS)(convolution)

decline(
    "nn.contrib_conv2d_NCHWc",
    "nn.contrib_depthwise_conv2d_NCHWc",
    "nn.contrib_conv2d_gemm_weight_transform",
    "nn.contrib_conv2d_gemm_without_weight_transform",
    "nn.contrib_conv2d_winograd_nnpack_weight_transform",
    "nn.contrib_conv2d_winograd_weight_transform",
    "nn.contrib_conv2d_winograd_without_weight_transform",
    "nn.contrib_conv3d_winograd_weight_transform",
    "nn.contrib_conv3d_winograd_without_weight_transform",
    "nn.contrib_dense_pack",
    reason="its operands are packed for TVM's own kernels: partition before altering layouts",
)
decline(
    "nn.bitpack",
    "nn.bitserial_conv2d",
    "nn.bitserial_dense",
    reason="TensorRT has no bit-serial arithmetic",
)
decline(
    "nn.deformable_conv2d",
    "nn.correlation",
    "image.dilation2d",
    reason="TensorRT has no layer for it",
)
