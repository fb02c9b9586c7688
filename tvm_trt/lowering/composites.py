"""The lowering of chains of calls, for both front ends' pattern tables."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tvm_trt_runtime.subgraph import primitives as p

from .builder import GraphBuilder
from .constants import fold
from .convolution import OPS
from .rules import Composite
from .values import Producer, SizeVector, Unsupported, Value


@dataclass(frozen=True)
class _Convolved:
    """The one layer of a convolution, and the views that give its result the call's layout."""

    op: p.Convolution | p.Deconvolution
    layer: Producer
    views: tuple[Producer, ...]
    channel_axis: int

    def with_operands(self, graph: GraphBuilder, operands: Sequence[Value]) -> Value:
        """Copies of the layers. The old ones stay as they are, since their call may go to TVM."""
        for old in (self.layer, *self.views):
            assert not isinstance(old.op, SizeVector)
            inputs = operands if old is self.layer else [*operands, *old.inputs[1:]]
            operands = [graph.emit(old.op, inputs, old.outputs[0].dtype, old.outputs[0].shape)]
            # Its users were made already, so a copy must run where the old layer would have.
            graph.producers[-1].number = old.number
        return operands[0]


def convolution_composites(
    additions: Collection[str], activations: Collection[str]
) -> list[Composite]:
    with_bias = (set(OPS), additions, activations)
    # An addition starts this chain where it has become the bias of its convolution.
    with_norm = ({*OPS, *additions}, {"nn.batch_norm"})
    return [
        Composite("conv_bias_activation", with_bias, required=2, lower=_convolution_with_bias),
        Composite("conv_batch_norm", with_norm, required=2, lower=_convolution_with_norm),
    ]


def _convolution_with_bias(graph: GraphBuilder, values: Sequence[Value]) -> Value:
    """One layer with its own bias, which is the form that TensorRT fuses with an activation."""
    convolved, total = values
    found = _convolution_of(convolved)
    source, bias = _split_per_channel(total, "add", found.channel_axis)
    if source is not convolved or len(found.layer.inputs) != 2:
        raise Unsupported("the sum is not a plain one")
    bias = graph.reshape(bias, [convolved.shape[found.channel_axis]])
    return found.with_operands(graph, [*found.layer.inputs, bias])


def _convolution_with_norm(graph: GraphBuilder, values: Sequence[Value]) -> Value:
    """One layer, whose kernel and bias take in the norm's factor and shift."""
    convolved, normalized = values
    found = _convolution_of(convolved)
    op, axis, (data, kernel, *biases) = found.op, found.channel_axis, found.layer.inputs
    scaled, shift = _split_per_channel(normalized, "add", axis)
    source, factor = _split_per_channel(scaled, "mul", axis)
    if source is not convolved or not kernel.weight:
        raise Unsupported("the norm does not follow a convolution with a stored kernel")
    # Only the new layers may be added to the graph.
    scratch, channels = GraphBuilder(), convolved.shape[axis]
    grouped = (op.groups, kernel.shape[0] // op.groups, *kernel.shape[1:])
    per_group, spatial = channels // op.groups, (1,) * (kernel.rank - 2)
    along_outputs = (per_group, 1) if isinstance(op, p.Convolution) else (1, per_group)
    factors = scratch.reshape(factor, (op.groups, *along_outputs, *spatial))
    product = scratch.binary("mul", scratch.reshape(kernel, grouped), factors)
    kernel = scratch.reshape(fold(product, "the kernel"), kernel.shape)
    factor, shift = (scratch.reshape(value, [channels]) for value in (factor, shift))
    for bias in biases:
        shift = scratch.binary("add", scratch.binary("mul", bias, factor), shift)
    return found.with_operands(graph, [data, kernel, fold(shift, "the bias")])


def _convolution_of(value: Value) -> _Convolved:
    layer, views = value.producer, []
    # The only reshape takes the unit height off a 1-D convolution, and leaves the channels be.
    while layer and isinstance(layer.op, p.Transpose | p.Reshape):
        views.append(layer)
        layer = layer.inputs[0].producer
    if not (layer and isinstance(layer.op, p.Convolution | p.Deconvolution)):
        raise Unsupported("the convolution takes several layers")
    axis = 1
    for view in reversed(views):
        axis = view.op.order.index(axis) if isinstance(view.op, p.Transpose) else axis
    return _Convolved(layer.op, layer, tuple(reversed(views)), axis)


def _split_per_channel(value: Value, kind: p.BinaryKind, axis: int) -> tuple[Value, Value]:
    """The data, and the stored constant per channel, of which `value` is the sum or product."""
    step = value.producer
    if step and step.op == p.Binary(kind):
        for data, constant in (step.inputs, step.inputs[::-1]):
            per_channel = tuple(size if at == axis else 1 for at, size in enumerate(data.shape))
            if constant.weight and constant.shape == per_channel:
                return data, constant
    raise Unsupported("the operand is not one constant per channel")
