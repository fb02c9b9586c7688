"""TensorRT's errors speak of the user's nodes and sizes."""

import re

import numpy as np
import pytest

from tests.support.subgraphs import dense, on_host
from tvm_trt_runtime.errors import ExecutionError
from tvm_trt_runtime.ir import Bounds, Node, Subgraph, Tensor, Weight
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.tensorrt import names
from tvm_trt_runtime.tensorrt.build.network import Refused, build_plan
from tvm_trt_runtime.tensorrt.executor import TensorRtExecutor
from tvm_trt_runtime.tensorrt.profiles import candidates_ahead_of_time


def after_relu(shape, op, operands, results, bounds):
    x, positive = Tensor("float32", shape, name="x"), Tensor("float32", shape)
    weights = [Tensor(each.dtype.name, each.shape, Weight(each)) for each in operands]
    nodes = (
        Node(p.Activation("relu"), (x,), (positive,), ("/net/act",)),
        Node(op, (positive, *weights), results, ("/net/last",)),
    )
    return Subgraph((x,), nodes, results[:1], {"rows": bounds})


def reshaping(bounds):
    result = Tensor("float32", (4, 2))
    return after_relu(("rows", 4), p.Reshape(), [np.array([4, 2])], (result,), bounds)


def refusal_of(subgraph):
    with pytest.raises(Refused) as caught:
        build_plan(subgraph, next(candidates_ahead_of_time(subgraph)))
    assert not re.search(r"node\d+_\d|size\d", str(caught.value))
    return str(caught.value)


def test_a_refusal_names_the_node_and_its_operand():
    message = refusal_of(reshaping(Bounds(3, 3, 5)))
    assert message.startswith("TensorRT refused reshape '/net/last': ")
    assert "the result of '/net/act'" in message


def test_a_refusal_names_the_size():
    results = Tensor("float32", (2, 5)), Tensor("int32", (2, 5))
    assert "'rows'" in refusal_of(
        after_relu((2, "rows"), p.TopK(5, 1, True), [], results, Bounds(1, 2, 3))
    )


def test_a_fused_run_is_translated_but_blames_neither_end():
    message = "no implementation for {ForeignNode[node0_0...node1_0]}, nor node7_0"
    assert names.blamed_node(message, dense()) is None
    assert names.in_users_terms(message, dense()).endswith("['fc'...'act']}, nor node7_0")
    assert names.describe_span(dense()) == "the partition from 'fc' to 'act'"


@pytest.mark.gpu
def test_a_failure_in_a_call_names_the_node():
    # The reshape fits two rows alone, and TensorRT checks no more than the tuned size as it builds.
    executor = TensorRtExecutor(reshaping(Bounds(1, 2, 3)))
    x, y = np.ones((3, 4), "float32"), np.empty((4, 2), "float32")
    with pytest.raises(ExecutionError, match="'/net/last'") as caught:
        executor.run([on_host(x)], [on_host(y)], 0)
    assert not re.search(r"node\d+_\d", str(caught.value))
