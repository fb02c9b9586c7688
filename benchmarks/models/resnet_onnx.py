"""ResNet-50 with seeded weights, written as ONNX where there is no PyTorch."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_CLASSES = 1000


def resnet50(small: bool) -> onnx.ModelProto:
    """From `data`, a batch of images, to `logits`. A `small` one has two blocks, not sixteen."""
    graph = _Graph()
    x = graph.node("Relu", graph.convolution("data", 3, 64, 7, 2))
    x = graph.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 64
    for stage, blocks in enumerate((1, 1) if small else (3, 4, 6, 3)):
        for block in range(blocks):
            x = graph.bottleneck(x, channels, 64 << stage, 2 if stage and not block else 1)
            channels = 256 << stage
    x = graph.node("Flatten", graph.node("GlobalAveragePool", x))
    matrix, bias = graph.normal(channels**-0.5, _CLASSES, channels), graph.normal(0.05, _CLASSES)
    graph.nodes.append(helper.make_node("Gemm", [x, matrix, bias], ["logits"], transB=1))
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])]
        for name, shape in (("data", [3, "height", "width"]), ("logits", [_CLASSES]))
    ]
    return helper.make_model(
        helper.make_graph(graph.nodes, "resnet50", *ends, graph.weights),
        opset_imports=[helper.make_opsetid("", 13)],
        ir_version=8,
    )


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._random = np.random.default_rng(0)

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def bottleneck(self, x: str, channels: int, width: int, stride: int) -> str:
        y = self.node("Relu", self.convolution(x, channels, width, 1, 1))
        y = self.node("Relu", self.convolution(y, width, width, 3, stride))
        y = self.convolution(y, width, 4 * width, 1, 1)
        if channels != 4 * width:
            x = self.convolution(x, channels, 4 * width, 1, stride)
        return self.node("Relu", self.node("Add", x, y))

    def convolution(self, x: str, inputs: int, outputs: int, size: int, stride: int) -> str:
        """With its batch norm."""
        kernel = self.normal((inputs * size**2) ** -0.5, outputs, inputs, size, size)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        scale, variance = (self._weight(self._random.uniform(0.7, 1.3, outputs)) for _ in range(2))
        shift, mean = self.normal(0.05, outputs), self.normal(0.05, outputs)
        y = self.node("Conv", x, kernel, **window)
        return self.node("BatchNormalization", y, scale, shift, mean, variance)

    def normal(self, deviation: float, *shape: int) -> str:
        return self._weight(self._random.standard_normal(shape, np.float32) * deviation)

    def _weight(self, data: np.ndarray) -> str:
        name = f"weight{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(data.astype(np.float32), name))
        return name
