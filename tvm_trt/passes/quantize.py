"""Quantizes products with a constant weight, in the form that TensorRT makes one 8-bit kernel of.

Convolutions are left alone: on the GPU an INT8 one failed to build, and an FP8 one was wrong.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping

import numpy as np

from tvm_trt_runtime.subgraph import Node, Tensor, Weight
from tvm_trt_runtime.subgraph import primitives as p
from tvm_trt_runtime.subgraph.dataflow import Dataflow
from tvm_trt_runtime.subgraph.rewriting import Rewriter, Rewritten, constant

from .analysis import Analysis
from .precision_rules import is_named
from .scales import Calibration, Quantizer

# A product whose result is further off than this, relative to its norm, is not quantized.
MAX_ERROR = {"int8": 0.04, "fp8": 0.06}

_DTYPES = {"int8": "int8", "fp8": "float8_e4m3fn"}
# TensorRT's FP8 kernels need both sizes of the weight to be multiples of this.
_FP8_ALIGNMENT = 16


def dense_weight(flow: Dataflow, node: Node) -> Weight | None:
    """The (depth, columns) matrix by which a float32 node multiplies computed data."""
    if not isinstance(node.op, p.MatMul) or node.op.transpose_left or node.inputs[0].weight:
        return None
    weight = _stored(flow, node.inputs[1])
    if weight is None or weight.data.dtype != np.float32 or not weight.data.size:
        return None
    if any(size != 1 for size in weight.data.shape[:-2]):
        return None
    matrix = weight.data.reshape(weight.data.shape[-2:])
    if node.op.transpose_right:
        return Weight(matrix.T, weight.source, (*weight.transforms, "transpose"))
    return Weight(matrix, weight.source, weight.transforms)


def _stored(flow: Dataflow, tensor: Tensor) -> Weight | None:
    maker = flow.makers.get(tensor)
    if maker is None or not isinstance(maker.op, p.Reshape | p.Transpose):
        return tensor.weight
    if (weight := _stored(flow, maker.inputs[0])) is None:
        return None
    if isinstance(maker.op, p.Transpose):
        data = weight.data.transpose(maker.op.order)
    elif sizes := maker.inputs[1].weight:
        data = weight.data.reshape(sizes.data)
    else:
        return None
    return Weight(data, weight.source, (*weight.transforms, maker.op.name))


def quantize(facts: Analysis, kept: Mapping[Node, str]) -> tuple[Rewritten, dict[Node, str]]:
    """Also returns why each product with a constant weight that is left as it was is left so."""
    flow, options = facts.flow, facts.options
    assert options.quantize
    dtype = _DTYPES[options.quantize]
    quantizer = Quantizer(dtype, options.low_dtype or "float32", options.calibration)
    left: dict[Node, str] = {}
    # Products of the same data share its quantization, so that TensorRT can merge them.
    groups: dict[Hashable, dict[Node, Weight]] = defaultdict(dict)
    for node in flow.subgraph.nodes:
        if isinstance(node.op, p.Convolution | p.Deconvolution):
            left[node] = "convolutions are not quantized"
        elif weight := dense_weight(flow, node):
            if reason := kept.get(node) or _objection(facts, node, weight):
                left[node] = reason
            else:
                groups[_data_of(flow, node)][node] = weight
    rewriter = Rewriter(flow.subgraph)
    ready: dict[Hashable, tuple[Tensor, Calibration] | None] = {}
    for node in flow.subgraph.nodes:
        data = _data_of(flow, node) if isinstance(node.op, p.MatMul) else None
        if node not in groups.get(data, ()):
            rewriter.add(node)
            continue
        if data not in ready:
            rows, group = facts.statistics.rows(node), groups[data]
            assert rows
            found = quantizer.calibrate(rows, [weight.data for weight in group.values()])
            is_forced = any(is_named(member, options.force_low) for member in group)
            is_good = found.error <= MAX_ERROR[options.quantize] or is_forced
            ready[data] = (
                (_quantized_data(rewriter, node, found, dtype), found) if is_good else None
            )
        if prepared := ready[data]:
            weight = groups[data][node]
            right = _quantized_weight(rewriter, node, weight, prepared[1], quantizer)
            product = p.MatMul(transpose_right=True)
            rewriter.add(node, Node(product, (prepared[0], right), node.outputs, node.sources))
        else:
            left[node] = f"its error on the samples is above {MAX_ERROR[options.quantize]:.0%}"
            rewriter.add(node)
    return rewriter.finish(), left


def _data_of(flow: Dataflow, node: Node) -> Hashable:
    """Relay's ONNX frontend reshapes a tensor anew for each of its products."""
    data = node.inputs[0]
    return flow.origin(data, lambda maker: isinstance(maker.op, p.Reshape)), data.shape


def _objection(facts: Analysis, node: Node, weight: Weight) -> str | None:
    rows = facts.statistics.rows(node)
    if node.outputs[0] in facts.deciding:
        return "its result decides an index or an integer"
    if rows is None or not rows.peaks.any():
        return "no sample gave it anything but zeros"
    if not (np.isfinite(rows.peaks).all() and np.isfinite(weight.data).all()):
        return "an operand is not finite"
    if facts.options.quantize == "fp8" and any(n % _FP8_ALIGNMENT for n in weight.data.shape):
        return f"FP8 needs sizes that are multiples of {_FP8_ALIGNMENT}"
    return None


def _quantized_data(rewriter: Rewriter, node: Node, found: Calibration, dtype: str) -> Tensor:
    data, scale = node.inputs[0], constant(found.scale)
    if found.smoothing is not None:
        factor = constant(found.smoothing.reshape((1,) * (len(data.shape) - 1) + (-1,)))
        data = rewriter.emit(node, p.Binary("mul"), [data, factor], "float32")
    steps = rewriter.emit(node, p.Quantize(dtype), [data, scale], dtype)
    return rewriter.emit(node, p.Dequantize(), [steps, scale], "float32")


def _quantized_weight(
    rewriter: Rewriter, node: Node, weight: Weight, found: Calibration, quantizer: Quantizer
) -> Tensor:
    """It is (columns, depth): the other way round, TensorRT's kernel takes 2.5 times as long."""
    steps, scales = quantizer.quantize_weight(weight.data, found.smoothing)
    steps = steps.T
    transforms = ["smooth"] * (found.smoothing is not None) + [
        "transpose",
        f"quantize {quantizer.dtype}",
    ]
    operands = [constant(np.ascontiguousarray(steps), weight, *transforms), constant(scales)]
    matrix = rewriter.emit(node, p.Dequantize(0), operands, "float32")
    shape = (1,) * (len(node.inputs[0].shape) - 2) + steps.shape
    if shape == steps.shape:
        return matrix
    result, sizes = Tensor("float32", shape), constant(np.array(shape, np.int64))
    rewriter.add(node, Node(p.Reshape(), (matrix, sizes), (result,), node.sources))
    return result
