"""Tiny-YOLOv3 with its boxes decoded, ready for non-maximum suppression."""

import torch
from torch import nn

from .recipe import Recipe, Tensors, images, seeded
from .vision import TinyYolo

# Each head's stride, and the widths and heights of its anchors.
_HEADS = {
    "coarse": (32, ((81, 82), (135, 169), (344, 319))),
    "fine": (16, ((10, 14), (23, 27), (37, 58))),
}
_ANCHORS, _CLASSES = 3, 80
# The mean and the deviation of an anchor's logits: centre, size, objectness and classes.
# As in a trained detector, few cells hold an object, and such a cell has about one class.
_LOGITS = [(0, 1)] * 2 + [(0.5, 0.3)] * 2 + [(-5.5, 2)] * (1 + _CLASSES)


def tiny_yolov3(small: bool) -> Recipe:
    size = 160 if small else 416
    sample = {"image": images(2, size, size)}
    network = seeded(TinyYolo(), sample)
    for name, logits in network(**sample).items():
        _calibrate(getattr(network, name)[-1], logits)
    return Recipe(_Detector(network, size).eval(), [sample])


def _calibrate(head: nn.Conv2d, logits: torch.Tensor) -> None:
    mean, deviation = torch.tensor(_LOGITS * _ANCHORS).T
    scale = deviation / logits.std((0, 2, 3))
    head.weight *= scale[:, None, None, None]
    head.bias.copy_((head.bias - logits.mean((0, 2, 3))) * scale + mean)


class _Decoder(nn.Module):
    def __init__(self, size: int, stride: int, anchors: tuple[tuple[int, int], ...]) -> None:
        super().__init__()
        self.stride = stride
        steps = torch.arange(size // stride, dtype=torch.float32)
        self.register_buffer("cells", torch.cartesian_prod(steps, steps).flip(1))
        self.register_buffer("half_anchors", torch.tensor(anchors)[:, None] / 2)

    def forward(self, logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        rows = logits.flatten(2).unflatten(1, (_ANCHORS, -1)).transpose(2, 3)
        centres = (rows[..., :2].sigmoid() + self.cells) * self.stride
        halves = rows[..., 2:4].exp() * self.half_anchors
        boxes = torch.cat([centres - halves, centres + halves], -1)
        scores = rows[..., 4:5].sigmoid() * rows[..., 5:].sigmoid()
        return boxes.flatten(1, 2), scores.flatten(1, 2)


class _Detector(nn.Module):
    """Gives corners as (image, box, 4) and scores as (image, class, box), as ONNX takes them."""

    def __init__(self, network: nn.Module, size: int) -> None:
        super().__init__()
        self.network = network
        self.decoders = nn.ModuleDict({n: _Decoder(size, *head) for n, head in _HEADS.items()})

    def forward(self, image: torch.Tensor) -> Tensors:
        decoded = [self.decoders[name](logits) for name, logits in self.network(image).items()]
        boxes, scores = (torch.cat(parts, 1) for parts in zip(*decoded, strict=True))
        return {"boxes": boxes, "scores": scores.transpose(1, 2)}
