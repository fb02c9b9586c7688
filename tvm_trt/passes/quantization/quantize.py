"""Quantizes matmuls with a constant weight, in the form that TensorRT makes one 8-bit kernel of.

Convolutions are left alone: on the GPU an INT8 one failed to build, and an FP8 one was wrong.
"""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from tvm_trt_runtime.ir import Node, Subgraph, Tensor, Weight
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.dataflow import Dataflow
from tvm_trt_runtime.ir.rewriter import Editor, Rewritten, constant

from ..context import CompileContext
from ..precision.analysis import Analysis
from ..precision.choice import choose_float32
from ..precision.rules import is_named
from .scales import Calibration, Quantizer

# A matmul whose result is further off than this, relative to its norm, is not quantized.
MAX_ERROR = {"int8": 0.04, "fp8": 0.06}

_DTYPES = {"int8": "int8", "fp8": "float8_e4m3fn"}
# TensorRT's FP8 kernels need both sizes of the weight to be multiples of this.
_FP8_ALIGNMENT = 16


def dense_weight(flow: Dataflow, node: Node) -> Weight | None:
    """The (depth, columns) matrix by which a float32 node multiplies computed data."""
    if not isinstance(node.op, p.MatMul) or node.op.transpose_left or node.inputs[0].weight:
        return None
    weight = flow.stored(node.inputs[1])
    if weight is None or weight.data.dtype != np.float32 or not weight.data.size:
        return None
    if any(size != 1 for size in weight.data.shape[:-2]):
        return None
    matrix = weight.data.reshape(weight.data.shape[-2:])
    if node.op.transpose_right:
        return Weight(matrix.T, weight.source, (*weight.transforms, "transpose"))
    return Weight(matrix, weight.source, weight.transforms)


def quantize(subgraph: Subgraph, context: CompileContext) -> Rewritten | None:
    if not context.options.quantize:
        return None
    facts, kept = choose_float32(subgraph, context)
    flow, options = facts.flow, facts.options
    assert options.quantize
    dtype = _DTYPES[options.quantize]
    quantizer = Quantizer(dtype, options.low_dtype or "float32", options.calibration)
    left = context.not_quantized
    # Matmuls of the same data share its quantization, so that TensorRT can merge them.
    groups: dict[Hashable, dict[Node, Weight]] = defaultdict(dict)
    for node in flow.subgraph.nodes:
        if isinstance(node.op, p.Convolution | p.Deconvolution):
            left[node] = "convolutions are not quantized"
        elif weight := dense_weight(flow, node):
            if reason := kept.get(node) or _objection(facts, node, weight):
                left[node] = reason
            else:
                groups[_data_of(flow, node)][node] = weight
    editor = Editor(subgraph, context)
    ready: dict[Hashable, tuple[Tensor, Calibration] | None] = {}
    for node in flow.subgraph.nodes:
        editor.start(node)
        data = _data_of(flow, node) if isinstance(node.op, p.MatMul) else None
        if node not in groups.get(data, ()):
            editor.conclude(None)
            continue
        if data not in ready:
            rows, group = facts.statistics.rows(node), groups[data]
            assert rows
            found = quantizer.calibrate(rows, [weight.data for weight in group.values()])
            is_forced = any(is_named(member, options.force_low) for member in group)
            is_good = found.error <= MAX_ERROR[options.quantize] or is_forced
            ready[data] = (
                (_quantized_data(editor, node.inputs[0], found, dtype), found) if is_good else None
            )
        if prepared := ready[data]:
            weight = groups[data][node]
            right = _quantized_weight(editor, node, weight, prepared[1], quantizer)
            editor.add(p.MatMul(transpose_right=True), (prepared[0], right), node.outputs)
        else:
            left[node] = f"its error on the samples is above {MAX_ERROR[options.quantize]:.0%}"
            editor.conclude(None)
    return editor.finish()


def _data_of(flow: Dataflow, node: Node) -> Hashable:
    """Relay's ONNX frontend reshapes a tensor anew for each of its matmuls."""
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


def _quantized_data(
    editor: Editor[CompileContext], data: Tensor, found: Calibration, dtype: str
) -> Tensor:
    scale = constant(found.scale)
    if found.smoothing is not None:
        data = editor.binary("mul", data, found.smoothing)
    steps = editor.emit(p.Quantize(dtype), [data, scale], dtype=dtype)
    # Scales and result are float32: with float16 ones the matmul is faster, but overflows.
    return editor.emit(p.Dequantize(), [steps, scale], dtype="float32")


def _quantized_weight(
    editor: Editor[CompileContext],
    node: Node,
    weight: Weight,
    found: Calibration,
    quantizer: Quantizer,
) -> Tensor:
    """It is (columns, depth): the other way round, TensorRT's kernel takes 2.5 times as long."""
    steps, scales = quantizer.quantize_weight(weight.data, found.smoothing)
    steps = steps.T
    transforms = ["smooth"] * (found.smoothing is not None) + [
        "transpose",
        f"quantize {quantizer.dtype}",
    ]
    operands = [constant(np.ascontiguousarray(steps), weight, *transforms), constant(scales)]
    matrix = editor.emit(p.Dequantize(0), operands, dtype="float32")
    shape = (1,) * (len(node.inputs[0].shape) - 2) + steps.shape
    return matrix if shape == steps.shape else editor.reshape(matrix, shape)
