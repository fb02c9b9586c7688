"""Small ONNX models with named nodes, which both front ends import, and ways to look inside."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import tvm_trt
from tests.support.checks import TOLERANCE, assert_close, build_engines
from tests.support.data import random
from tests.support.machine import target_for
from tests.support.onnx import oracle
from tvm_trt.compiler import import_and_partition
from tvm_trt.frontends import stored_bundle

LOW_TYPES = {"fp16": "float16", "bf16": "bfloat16"}


class Net:
    """`net.Add("sum", a, b)` adds a node called sum. Arrays and floats become weights."""

    def __init__(self, **inputs):
        self.inputs, self._nodes, self._weights = inputs, [], []

    def __getattr__(self, op_type):
        def add(name, *operands, results=1, **attributes):
            operands = [self._operand(f"{name}.w{i}", each) for i, each in enumerate(operands)]
            outputs = [f"{name}_out{index or ''}" for index in range(results)]
            self._nodes.append(helper.make_node(op_type, operands, outputs, name, **attributes))
            return outputs[0] if results == 1 else outputs

        return add

    def dense(self, name, x, depth, width):
        return self.MatMul(name, x, random(depth, width, seed=name) / np.float32(depth**0.5))

    def model(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        results = list(map(helper.make_empty_tensor_value_info, outputs))
        graph = helper.make_graph(self._nodes, "net", inputs, results, self._weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        return onnx.shape_inference.infer_shapes(model)

    def _operand(self, name, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand, "float32" if isinstance(operand, float) else None)
        self._weights.append(numpy_helper.from_array(array, name))
        return name


def original_outputs(model, inputs):
    return oracle(model).run(None, inputs)


def compile_and_load(model, options, executor, build=True):
    """The loaded model and its report. With no GPU, TensorRT must at least build the engines."""
    compiled = tvm_trt.compile(model, options, target_for(executor))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.so")
        compiled.export(path)
        if build and executor == "reference":
            build_engines(path)
        return tvm_trt.load(path, executor), compiled.report


def check_low(model, inputs, executor, precision="fp16", **options):
    """Compare with onnxruntime's float32, and return the report."""
    chosen = tvm_trt.Options(precision=precision, **options)
    loaded, report = compile_and_load(model, chosen, executor)
    pairs = zip(loaded.run(inputs).values(), original_outputs(model, inputs), strict=True)
    for actual, expected in pairs:
        assert_close(actual, expected, TOLERANCE[LOW_TYPES[precision]])
    return report


def partitioned(model, **options):
    """The subgraphs and the report, with nothing built."""
    mod = import_and_partition(model, tvm_trt.Options(**options))
    return stored_bundle(mod).subgraphs, tvm_trt.partition_report(mod)


def reasons(report, field="kept_fp32"):
    """Why each node stayed in float32, by name."""
    groups = (getattr(partition.precision, field) for partition in report.partitions)
    return {name: reason for group in groups for reason, names in group.items() for name in names}


def nodes_of(subgraph, op):
    return [node for node in subgraph.nodes if node.op.name == op]
