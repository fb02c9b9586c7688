"""Refuses the forms of ops from before opset 7 that mean something else today."""

from collections.abc import Mapping

import onnx

from tvm_trt_runtime.errors import ModelError

from .onnx_graphs import all_bodies, domain_of

_FIRST_WHOLE_OPSET = 7
# The opset in which an op got its present operands and attributes.
_REDEFINED = {"Cast": 6, "Pad": 2, "Tile": 6, "Upsample": 7}
_BROADCASTING = ("Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor")


def standard_opset(model: onnx.ModelProto) -> int:
    return max((each.version for each in model.opset_import if not domain_of(each)), default=1)


def check_opset(model: onnx.ModelProto, what: str) -> None:
    if (opset := standard_opset(model)) >= _FIRST_WHOLE_OPSET:
        return
    shapes = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer}
    for node in (node for body in all_bodies(model) for node in body.node):
        if not domain_of(node) and (reason := _old_meaning(node, opset, shapes)):
            name = node.name or next(iter(node.output), "")
            raise ModelError(
                f"{what} has opset {opset}, in which the {node.op_type} node {name!r} {reason}. "
                f"Export it with opset {_FIRST_WHOLE_OPSET} or later"
            )


def _old_meaning(node: onnx.NodeProto, opset: int, shapes: Mapping[str, list[int]]) -> str | None:
    op, attributes = node.op_type, {each.name: each.i for each in node.attribute}
    if opset < _REDEFINED.get(op, 0) or (op == "Concat" and "axis" not in attributes):
        return "has a form that is not supported"
    if op in _BROADCASTING and "axis" in attributes:
        return "broadcasts along an axis"
    if op in ("BatchNormalization", "Dropout") and not attributes.get("is_test"):
        return "is in training mode, since it lacks is_test"
    if op == "PRelu" and node.input:
        slope = shapes.get(node.input[-1])
        if slope is None or (len(slope) == 1 and slope[0] > 1):
            return "applies its slope along the channels, and not along the last axis"
    return None
