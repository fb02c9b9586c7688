"""MobileNetV2, as PyTorch has it and as TFLite has it."""

import torch
from torch import nn

from .recipe import Recipe, Tensors, images, seeded
from .tflite_file import TfliteGraph
from .vision import classifier

# Expansion, channels, blocks, and the stride of the first block.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def mobilenet_v2(small: bool) -> Recipe:
    return classifier(_MobileNet(small, pads_as_tflite=False))


def mobilenet_v2_channels_last(small: bool) -> Recipe:
    runs = [{"image": images(1).permute(0, 2, 3, 1).contiguous()} for _ in range(2)]
    return Recipe(seeded(_ChannelsLast(small), runs[0]), runs)


class _Convolution(nn.Module):
    """With its batch norm and ReLU6. A kernel of 3 is depthwise, except on the image."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, stride: int, pads_as_tflite: bool
    ) -> None:
        super().__init__()
        # On an even size, SAME padding with a stride of 2 goes after the data only.
        self.pads_after = pads_as_tflite and stride == 2
        padding = 0 if self.pads_after else kernel // 2
        groups = inputs if kernel == 3 and inputs == outputs else 1
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        # The projections, which narrow, are linear.
        self.has_relu6 = outputs >= inputs

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.norm(self.conv(nn.functional.pad(x, (0, 1, 0, 1)) if self.pads_after else x))
        return nn.functional.relu6(x) if self.has_relu6 else x

    def write(self, graph: TfliteGraph, x: int) -> int:
        fused = nn.utils.fuse_conv_bn_eval(self.conv, self.norm)
        weight, bias = fused.weight.numpy(), fused.bias.numpy()
        return graph.convolution(x, weight, bias, fused.stride[0], self.has_relu6)


class _Block(nn.Sequential):
    def __init__(
        self, inputs: int, outputs: int, expansion: int, stride: int, pads_as_tflite: bool
    ) -> None:
        wide = inputs * expansion
        layers = [(inputs, wide, 1, 1), (wide, wide, 3, stride), (wide, outputs, 1, 1)]
        kept = layers if expansion > 1 else layers[1:]
        super().__init__(*(_Convolution(*layer, pads_as_tflite) for layer in kept))
        self.is_residual = inputs == outputs and stride == 1

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x) if self.is_residual else super().forward(x)

    def write(self, graph: TfliteGraph, x: int) -> int:
        result = x
        for layer in self:
            result = layer.write(graph, result)
        return graph.add(x, result) if self.is_residual else result


class _MobileNet(nn.Module):
    def __init__(self, small: bool, pads_as_tflite: bool) -> None:
        super().__init__()
        channels = 32
        self.features = nn.Sequential(_Convolution(3, channels, 3, 2, pads_as_tflite))
        for expansion, outputs, blocks, stride in _STAGES[:3] if small else _STAGES:
            for step in [stride] + [1] * (blocks - 1):
                self.features.append(_Block(channels, outputs, expansion, step, pads_as_tflite))
                channels = outputs
        self.features.append(_Convolution(channels, 1280, 1, 1, pads_as_tflite))
        self.classifier = nn.Linear(1280, 1000)

    def forward(self, pixel_values: torch.Tensor) -> Tensors:
        pooled = nn.functional.adaptive_avg_pool2d(self.features(pixel_values), 1)
        return {"logits": self.classifier(pooled.flatten(1))}


class _ChannelsLast(nn.Module):
    def __init__(self, small: bool) -> None:
        super().__init__()
        self.net = _MobileNet(small, pads_as_tflite=True)

    def forward(self, image: torch.Tensor) -> Tensors:
        return {"probabilities": self.net(image.permute(0, 3, 1, 2))["logits"].softmax(-1)}

    def to_tflite(self, image: torch.Tensor) -> bytes:
        graph = TfliteGraph()
        first = x = graph.tensor(tuple(image.shape), name="image")
        for layer in self.net.features:
            x = layer.write(graph, x)
        weight, bias = self.net.classifier.weight.numpy(), self.net.classifier.bias.numpy()
        x = graph.convolution(graph.global_average(x), weight[..., None, None], bias, 1, False)
        last = graph.softmax(graph.reshape(x, (len(image), len(bias))), name="probabilities")
        return graph.serialize(first, last)
