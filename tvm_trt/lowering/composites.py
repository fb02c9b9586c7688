"""The lowering of chains of calls, for both front ends' pattern tables."""

from collections.abc import Collection, Sequence

from tvm_trt_runtime.subgraph import primitives as p

from .builder import GraphBuilder
from .rules import Composite
from .values import Unsupported, Value


def conv_bias_activation(
    convolutions: Collection[str], additions: Collection[str], activations: Collection[str]
) -> Composite:
    links = (convolutions, additions, activations)
    return Composite("conv_bias_activation", links, required=2, lower=_convolution_with_bias)


def _convolution_with_bias(graph: GraphBuilder, values: Sequence[Value]) -> Value:
    """One layer with its own bias, which is the form that TensorRT fuses with an activation."""
    convolved, total = values
    layer, addition = convolved.producer, total.producer
    if not (layer and isinstance(layer.op, p.Convolution | p.Deconvolution)):
        raise Unsupported("the convolution takes several layers")
    if not (addition and convolved in addition.inputs and len(layer.inputs) == 2):
        raise Unsupported("the sum is not a plain one")
    bias = addition.inputs[1] if addition.inputs[0] is convolved else addition.inputs[0]
    channels = convolved.shape[1]
    if not bias.weight or bias.shape != (1, channels) + (1,) * (convolved.rank - 2):
        raise Unsupported("the bias is not one constant per channel")
    operands = [*layer.inputs, graph.reshape(bias, [channels])]
    return graph.emit(layer.op, operands, total.dtype, total.shape)
