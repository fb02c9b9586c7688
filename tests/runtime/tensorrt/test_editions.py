"""The choice of an edition, and the layers that only enterprise TensorRT gets, on any edition."""

import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.support.checks import assert_close
from tests.support.data import random
from tests.support.subgraphs import on_host
from tvm_trt_runtime.errors import OptionsError, UnavailableError
from tvm_trt_runtime.ir import Node, Subgraph, Tensor
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.reference.executor import ReferenceExecutor
from tvm_trt_runtime.tensorrt import api
from tvm_trt_runtime.tensorrt.build.layers import LAYERS, NetworkContext
from tvm_trt_runtime.tensorrt.build.network import build_plan
from tvm_trt_runtime.tensorrt.executor import TensorRtExecutor


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ('__version__ = "10.3.0"', "is 10.3.0, and 10.8 or later is needed"),
        ("", "is unknown"),
        ('raise ImportError("libnvinfer.so.10 is missing")', "libnvinfer.so.10 is missing"),
    ],
)
def test_an_unfit_module_named_tensorrt_is_passed_over(source, problem, tmp_path, monkeypatch):
    (tmp_path / "tensorrt.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("TVM_TRT_EDITION", raising=False)
    # Setting it first makes the fixture undo the import too.
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    del sys.modules["tensorrt"]
    assert api._import_tensorrt().__name__ == "tensorrt_rtx"
    monkeypatch.setenv("TVM_TRT_EDITION", "enterprise")
    with pytest.raises(UnavailableError, match=f"{problem}.*install 'tensorrt>="):
        api._import_tensorrt()


def test_the_variable_names_an_edition(monkeypatch):
    monkeypatch.setenv("TVM_TRT_EDITION", "rtx")
    assert api._import_tensorrt().__name__ == "tensorrt_rtx"
    monkeypatch.setenv("TVM_TRT_EDITION", "10")
    with pytest.raises(OptionsError, match="expected enterprise or rtx"):
        api._import_tensorrt()


IMAGE, GRID = (np.tanh(random(1, 2, 2, 2, seed=seed)).astype(bfloat16) for seed in (0, 1))
DETOURS = {
    "atan": (p.Unary("atan"), [IMAGE], "CAST UNARY CAST"),
    "grid": (p.GridSample("linear", "zeros", False), [IMAGE, GRID], "CAST CAST GRID_SAMPLE CAST"),
    "neg": (p.Unary("neg"), [np.array([[3, -(2**40)]])], "CONSTANT ELEMENTWISE"),
    "neg_scalar": (p.Unary("neg"), [np.array(7, "int32")], "CONSTANT ELEMENTWISE"),
}


@pytest.fixture(params=DETOURS)
def detour(request, monkeypatch):
    monkeypatch.setattr(api, "NEGATES_INTEGERS", False)
    monkeypatch.setattr(api, "LACKS_BFLOAT16", {"atan", "grid_sample"})
    op, arrays, layers = DETOURS[request.param]
    result, *inputs = (Tensor(each.dtype.name, each.shape) for each in (arrays[0], *arrays))
    node = Node(op, tuple(inputs), (result,))
    return Subgraph(node.inputs, (node,), node.outputs), arrays, layers


def test_a_detour_is_taken_and_builds(detour):
    subgraph, _, layers = detour
    (node,) = subgraph.nodes
    net = NetworkContext(api.create_network(api.trt.Builder(api.LOGGER)))
    for index, tensor in enumerate(node.inputs):
        net[tensor] = net.network.add_input(f"x{index}", api.DTYPES[tensor.dtype], tensor.shape)
    LAYERS[type(node.op)](net, node.op, *node.inputs)
    assert [net.network[i].type.name for i in range(net.network.num_layers)] == layers.split()
    assert build_plan(subgraph, {})


@pytest.mark.gpu
def test_a_detour_gives_the_same_values(detour):
    subgraph, arrays, _ = detour
    result = np.zeros_like(arrays[0])
    TensorRtExecutor(subgraph).run(list(map(on_host, arrays)), [on_host(result)], 0)
    (expected,) = ReferenceExecutor(subgraph).evaluate(arrays)
    assert_close(result, np.asarray(expected).astype(result.dtype), 0)
