"""The float16 ONNX model that a strongly typed TensorRT, and TVM alone, need."""

import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from . import suppression
from .cases import DETECTOR, Case


def for_tensorrt(case: Case) -> onnx.ModelProto:
    model = onnx.load(case.files.model)
    if case.model == DETECTOR:
        # TensorRT-RTX parses NonMaxSuppression, and then has no kernel for it.
        suppression.remove_node(model)
    return in_float16(model)


def in_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    """All but the inputs, the outputs and ops that have no float16 form."""
    # The exporter has stated every type, and inferring them again would copy the weights twice.
    model = convert_float_to_float16(
        model,
        keep_io_types=True,
        disable_shape_infer=True,
        op_block_list=["NonMaxSuppression", "Range"],
    )
    # A constant that several ops need in float32 gets the same cast once for each.
    nodes = list({tuple(node.output): node for node in model.graph.node}.values())
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    OnnxModel.graph_topological_sort(model.graph)
    return model
