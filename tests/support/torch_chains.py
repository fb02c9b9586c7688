"""PyTorch modules in which each layer computes its sizes from those of the layer before."""

import torch
from torch.nn import functional as F


def same_convolution(x, weight):
    height, width = ((size + 1) % 2 for size in x.shape[2:])
    low = F.conv2d(F.pad(x, (1 - width, 1, 1 - height, 1)), weight, stride=2)
    return F.interpolate(low.tanh(), scale_factor=2.0)


def ceil_mode_pool(x, _):
    most = F.max_pool2d(x, 4, 3, ceil_mode=True)
    return F.pad(F.interpolate(most, scale_factor=2.0), (4, 4, 4, 4))


def pad_and_crop(x, _):
    height, width = x.shape[2:]
    return -F.pad(x, (0, -width % 7, 0, -height % 7))[:, :, :height, :width]


def resize(x, _):
    return F.interpolate(x, [size * 3 // 4 + 5 for size in x.shape[2:]], mode="bilinear")


def growing_pad(x, _):
    height, width = x.shape[2:]
    return F.pad(x, (1, width % 3, 1, height % 5)).tanh()


def skip_connection(x, weight):
    low = F.conv2d(x, weight, stride=2, padding=1)
    high = F.interpolate(low, x.shape[2:])
    return F.pad(torch.cat([x, high], 1)[:, 1:3], (0, low.shape[3] % 2, 0, low.shape[2] % 3))


LAYERS = [same_convolution, ceil_mode_pool, pad_and_crop, resize, growing_pad, skip_connection]


class Chain(torch.nn.Module):
    def __init__(self, layer, depth):
        super().__init__()
        self.layer, self.depth = layer, depth
        self.register_buffer("weight", torch.linspace(-0.3, 0.4, 36).reshape(2, 2, 3, 3))

    def forward(self, x):
        for _ in range(self.depth):
            x = self.layer(x, self.weight)
        return x


def dynamic_export(module):
    dynamic = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    return torch.export.export(module, (torch.zeros(1, 2, 37, 23),), dynamic_shapes=[dynamic])
