"""Layers whose kernels could read a result before it is written. Inputs change in every call."""

import numpy as np
import pytest

import tvm_trt
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.precision import Net, original_outputs
from tvm_trt_runtime import bridge

pytestmark = pytest.mark.gpu


def convolution(net, name, x, inputs, outputs, size=1, **attributes):
    kernel = random(outputs, inputs, size, size, seed=name) / np.float32(inputs**0.5 * size)
    return net.Conv(name, x, kernel, pads=[size // 2] * 4, **attributes)


def bottlenecks(is_projected):
    net, x = Net(x=random(1, 256, 56, 56)), "x"
    for i in range(2):
        stride = {"strides": [1 + is_projected] * 2}
        y = net.Relu(f"r{i}", convolution(net, f"a{i}", x, 256, 64))
        y = net.Relu(f"s{i}", convolution(net, f"b{i}", y, 64, 64, 3, **stride))
        shortcut = convolution(net, f"p{i}", x, 256, 256, **stride) if is_projected else x
        x = net.Relu(f"t{i}", net.Add(f"sum{i}", convolution(net, f"c{i}", y, 64, 256), shortcut))
    return net, x


def perceptrons(is_gated):
    net, x = Net(x=random(128, 512)), "x"
    for i in range(2):
        y = net.Tanh(f"t{i}", net.dense(f"a{i}", x, 512, 1024))
        y = net.Mul(f"m{i}", y, net.dense(f"g{i}", x, 512, 1024)) if is_gated else y
        x = net.Add(f"sum{i}", net.dense(f"b{i}", y, 1024, 512), x)
    return net, x


@pytest.mark.parametrize("graphs", [True, False])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("has_branch", [True, False])
@pytest.mark.parametrize("build", [bottlenecks, perceptrons])
def test_many_calls_give_the_same_results(build, has_branch, precision, graphs, tmp_path):
    net, result = build(has_branch)
    original, path = net.model(result), tmp_path / "model.so"
    tvm_trt.compile(original, tvm_trt.Options(precision=precision), "cuda").export(path)
    model, arrays = tvm_trt.load(path, cuda_graphs=graphs), [net.inputs["x"], -net.inputs["x"]]
    inputs = [{"x": bridge.connect().from_numpy(x, 0)} for x in arrays]
    results = [model.run(inputs[call % 2])[result] for call in range(200)]
    for index, x in enumerate(arrays):
        first, *others = (each.numpy() for each in results[index::2])
        tolerance = TOLERANCE["tensorrt" if precision == "fp32" else "float16"]
        assert_close(first, original_outputs(original, {"x": x})[0], tolerance)
        assert sum(not np.array_equal(each, first) for each in others) == 0
