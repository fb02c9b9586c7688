"""The lowering of chains of calls, for both front ends' pattern tables."""

from collections.abc import Collection, Sequence

from tvm_trt_runtime.subgraph import primitives as p

from .builder import GraphBuilder
from .constants import fold
from .rules import Composite
from .values import Unsupported, Value

_CONVOLUTIONS = {"nn.conv2d", "nn.conv3d", "nn.conv2d_transpose", "nn.conv3d_transpose"}


def convolution_composites(
    additions: Collection[str], activations: Collection[str]
) -> list[Composite]:
    with_bias = (_CONVOLUTIONS, additions, activations)
    # An addition starts this chain where it has become the bias of its convolution.
    with_norm = ({*_CONVOLUTIONS, *additions}, {"nn.batch_norm"})
    return [
        Composite("conv_bias_activation", with_bias, required=2, lower=_convolution_with_bias),
        Composite("conv_batch_norm", with_norm, required=2, lower=_convolution_with_norm),
    ]


def _convolution_with_bias(graph: GraphBuilder, values: Sequence[Value]) -> Value:
    """One layer with its own bias, which is the form that TensorRT fuses with an activation."""
    convolved, total = values
    op, operands = _layer_of(convolved)
    source, bias = _split_per_channel(total, "add")
    if source is not convolved or len(operands) != 2:
        raise Unsupported("the sum is not a plain one")
    operands = [*operands, graph.reshape(bias, [convolved.shape[1]])]
    return graph.emit(op, operands, total.dtype, total.shape)


def _convolution_with_norm(graph: GraphBuilder, values: Sequence[Value]) -> Value:
    """One layer, whose kernel and bias take in the norm's factor and shift."""
    convolved, normalized = values
    op, (data, kernel, *biases) = _layer_of(convolved)
    scaled, shift = _split_per_channel(normalized, "add")
    source, factor = _split_per_channel(scaled, "mul")
    if source is not convolved or not kernel.weight:
        raise Unsupported("the norm does not follow a convolution with a stored kernel")
    # Only the new layer may be added to the graph.
    scratch, channels = GraphBuilder(), convolved.shape[1]
    grouped = (op.groups, kernel.shape[0] // op.groups, *kernel.shape[1:])
    per_group, spatial = channels // op.groups, (1,) * (kernel.rank - 2)
    along_outputs = (per_group, 1) if isinstance(op, p.Convolution) else (1, per_group)
    factors = scratch.reshape(factor, (op.groups, *along_outputs, *spatial))
    product = scratch.binary("mul", scratch.reshape(kernel, grouped), factors)
    kernel = scratch.reshape(fold(product, "the kernel"), kernel.shape)
    factor, shift = (scratch.reshape(value, [channels]) for value in (factor, shift))
    for bias in biases:
        shift = scratch.binary("add", scratch.binary("mul", bias, factor), shift)
    operands = [data, kernel, fold(shift, "the bias")]
    return graph.emit(op, operands, normalized.dtype, normalized.shape)


def _layer_of(value: Value) -> tuple[p.Convolution | p.Deconvolution, Sequence[Value]]:
    layer = value.producer
    if not (layer and isinstance(layer.op, p.Convolution | p.Deconvolution)):
        raise Unsupported("the convolution takes several layers")
    return layer.op, layer.inputs


def _split_per_channel(value: Value, kind: p.BinaryKind) -> tuple[Value, Value]:
    """The data, and the stored constant per channel, of which `value` is the sum or product."""
    step = value.producer
    if step and step.op == p.Binary(kind):
        for data, constant in (step.inputs, step.inputs[::-1]):
            per_channel = (1, *data.shape[1:2]) + (1,) * (data.rank - 2)
            if constant.weight and constant.shape == per_channel:
                return data, constant
    raise Unsupported("the operand is not one constant per channel")
