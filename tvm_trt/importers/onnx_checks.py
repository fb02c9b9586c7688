"""Refuses an ONNX model that is not whole or is past a limit, before any work is spent on it."""

import math
from collections.abc import Iterator
from typing import Any

import onnx
from onnx import helper

from tvm_trt_runtime.errors import ModelError
from tvm_trt_runtime.limits import MAX_ONNX_NESTING, MAX_ONNX_NODES, MAX_TENSOR_BYTES

from .onnx_graphs import all_bodies, function_key, graphs_in, stored_tensors
from .onnx_opsets import check_opset


def check_onnx(model: onnx.ModelProto, what: str) -> None:
    # Protobuf takes many files for an empty message.
    if not model.graph.output or not model.opset_import:
        raise ModelError(f"{what} is not an ONNX model, or is cut short")
    counter = _NodeCounter(model, what)
    counter.count(model.graph.node, 0)
    for function in model.functions:
        counter.count_call(function, 0)
    # Protobuf gives bytes for a string that is not UTF-8.
    if damaged := [name for name in _names(model) if isinstance(name, bytes)]:
        raise ModelError(f"{what} is damaged: the name {damaged[0][:60]!r} is not text")
    if any(not node.output for node in model.graph.node):
        raise ModelError(f"{what} is damaged: a node has no outputs")
    total = 0
    for tensor in stored_tensors(model):
        if tensor.data_type not in helper.get_all_tensor_dtypes() or min([0, *tensor.dims]) < 0:
            raise ModelError(f"{what} is damaged: the tensor {tensor.name!r} has no valid type")
        total += math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        if total > MAX_TENSOR_BYTES:
            raise ModelError(f"{what} has more weights than the limit of {MAX_TENSOR_BYTES} bytes")
    check_opset(model, what)


class _NodeCounter:
    """Functions that each call the next one twice make a small file a vast model."""

    def __init__(self, model: onnx.ModelProto, what: str) -> None:
        self._what = what
        self._functions = {function_key(each, each.name): each for each in model.functions}
        self._counts: dict[tuple[object, int], int] = {}

    def count(self, nodes: Any, depth: int) -> int:
        if depth > MAX_ONNX_NESTING:
            raise ModelError(
                f"{self._what} nests graphs and functions deeper than the limit of "
                f"{MAX_ONNX_NESTING}"
            )
        total = self._limited(len(nodes))
        for node in nodes:
            inner = sum(self.count(graph.node, depth + 1) for graph in graphs_in(node.attribute))
            if function := self._functions.get(function_key(node, node.op_type)):
                inner += self.count_call(function, depth + 1)
            total = self._limited(total + inner)
        return total

    def count_call(self, function: onnx.FunctionProto, depth: int) -> int:
        key = function_key(function, function.name), depth
        if key not in self._counts:
            self._counts[key] = self.count(function.node, depth)
        return self._counts[key]

    def _limited(self, count: int) -> int:
        if count > MAX_ONNX_NODES:
            raise ModelError(f"{self._what} has more nodes than the limit of {MAX_ONNX_NODES}")
        return count


def _names(model: onnx.ModelProto) -> Iterator[str | bytes]:
    for body in all_bodies(model):
        for node in body.node:
            yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
        if isinstance(body, onnx.GraphProto):
            yield from (tensor.name for tensor in body.initializer)
            for info in (*body.input, *body.output):
                yield from (info.name, *(dim.dim_param for dim in info.type.tensor_type.shape.dim))
