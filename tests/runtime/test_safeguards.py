"""Forms that TensorRT gets wrong unless the runtime guards them."""

import numpy as np
import pytest

from tests.support.checks import TOLERANCE, assert_close
from tests.support.image_graphs import ImageGraph
from tests.support.subgraphs import on_host
from tvm_trt.lowering import Value
from tvm_trt_runtime.reference.executor import ReferenceExecutor
from tvm_trt_runtime.subgraph import Subgraph
from tvm_trt_runtime.tensorrt.executor import TensorRtExecutor
from tvm_trt_runtime.tensorrt.safeguards import safeguarded


def check_on_tensorrt(subgraph, data):
    expected = ReferenceExecutor(subgraph).evaluate([data])
    results = [np.zeros_like(each) for each in expected]
    TensorRtExecutor(subgraph).run([on_host(data)], list(map(on_host, results)), 0)
    for result, wanted in zip(results, expected, strict=True):
        assert_close(result, wanted, TOLERANCE["tensorrt"])


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(40))
def test_random_image_graphs_on_tensorrt(seed):
    images = ImageGraph(seed)
    check_on_tensorrt(images.random_subgraph(), images.data)


@pytest.mark.gpu
def test_a_quotient_just_short_of_a_tie_is_rounded_as_on_the_cpu():
    """-2.5 / (5 / 255) is -127.49999 in float32, and -127.5 through the reciprocal."""
    images, x = ImageGraph(0), Value("float32", (4,))
    graph = images.graph
    span = graph.binary("sub", graph.reduce("max", x, [0]), graph.reduce("min", x, [0]))
    steps = graph.unary("round", graph.binary("div", x, graph.binary("div", span, 255)))
    check_on_tensorrt(images.subgraph(graph.cast(steps, "int32")), np.float32([2, -3, -2.5, 0]))


@pytest.mark.parametrize("seed", range(10))
def test_the_added_nodes_change_no_value(seed):
    images = ImageGraph(seed)
    plain = images.random_subgraph()
    nodes = tuple(node for added in safeguarded(plain) for node in added)
    guarded = Subgraph(plain.inputs, nodes, plain.outputs)
    results = [ReferenceExecutor(each).evaluate([images.data]) for each in (guarded, plain)]
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_array_equal(actual, expected)
