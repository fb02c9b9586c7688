"""Whisper-tiny's encoder, and a speech encoder in the style of Citrinet."""

import torch
import transformers
from torch import nn
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from .recipe import Recipe, Selected, Tensors, seeded

_MELS = 80


def whisper_tiny_encoder(small: bool) -> Recipe:
    config = transformers.WhisperConfig(encoder_layers=1 if small else 4)
    model = seeded(Selected(WhisperEncoder(config), "last_hidden_state"))
    runs = [{"input_features": torch.randn(batch, _MELS, 3000)} for batch in (2, 1)]
    return Recipe(model, runs, {"input_features": {0: "batch"}}, {"batch": (1, 2, 8)})


def citrinet(small: bool) -> Recipe:
    runs = [
        {"features": torch.randn(1, _MELS, 1488), "lengths": torch.tensor([length])}
        for length in (1201, 1488, 333)
    ]
    stages = [(11,)] if small else [(11, 13, 15), (13, 15, 17), (25, 27, 29)]
    return Recipe(seeded(_Citrinet(stages), runs[0]), runs)


def _masked(x: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    is_padding = torch.arange(x.shape[-1]) >= lengths[:, None]
    return x.masked_fill(is_padding[:, None], 0)


class _MaskedConvolution(nn.Module):
    """A separable convolution that sees nothing past an utterance's end, and its batch norm."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.depthwise = nn.Conv1d(
            inputs, inputs, kernel, stride, kernel // 2, groups=inputs, bias=False
        )
        self.pointwise = nn.Conv1d(inputs, outputs, 1, bias=False)
        self.norm = nn.BatchNorm1d(outputs, eps=1e-3)

    def forward(self, x: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x = self.depthwise(_masked(x, lengths))
        lengths = torch.div(lengths - 1, self.stride, rounding_mode="trunc") + 1
        return self.norm(self.pointwise(_masked(x, lengths))), lengths


class _Block(nn.Module):
    """Convolutions, squeeze-and-excitation over the valid frames, and a residual branch."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, repeat: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            _MaskedConvolution(
                outputs if index else inputs, outputs, kernel, stride if index == repeat - 1 else 1
            )
            for index in range(repeat)
        )
        self.excite = nn.Sequential(
            nn.Linear(outputs, outputs // 8, bias=False),
            nn.ReLU(),
            nn.Linear(outputs // 8, outputs, bias=False),
            nn.Sigmoid(),
        )
        self.residual = _MaskedConvolution(inputs, outputs, 1, stride) if repeat > 1 else None

    def forward(self, x: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        shortcut = self.residual(x, lengths)[0] if self.residual else 0
        for index, convolution in enumerate(self.convolutions):
            x, lengths = convolution(x.relu() if index else x, lengths)
        mean = _masked(x, lengths).sum(-1) / lengths[:, None]
        return (x * self.excite(mean)[..., None] + shortcut).relu(), lengths


class _Citrinet(nn.Module):
    """`stages` has the kernel size of each block. The first block of a stage halves the frames."""

    def __init__(self, stages: list[tuple[int, ...]], width: int = 256) -> None:
        super().__init__()
        middle = [
            _Block(width, width, kernel, stride=1 if index else 2, repeat=3)
            for kernels in stages
            for index, kernel in enumerate(kernels)
        ]
        first, last = _Block(_MELS, width, 5, 1, 1), _Block(width, 640, 41, 1, 1)
        self.blocks = nn.ModuleList([first, *middle, last])
        self.decoder = nn.Conv1d(640, 1025, 1)

    def forward(self, features: torch.Tensor, lengths: torch.Tensor) -> Tensors:
        for block in self.blocks:
            features, lengths = block(features, lengths)
        scores = self.decoder(features).transpose(1, 2)
        return {"log_probabilities": scores.log_softmax(-1), "frames": lengths}
