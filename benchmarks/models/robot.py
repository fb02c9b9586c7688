"""The three parts of a robot policy like GR00T N1.5, at a small size."""

import math

import torch
import transformers
from torch import nn
from torch.nn import functional

from .language import TOKEN_AXES
from .recipe import Recipe, Selected, Tensors, images, padding_mask, seeded

_WIDTH, _HEADS = 256, 4
_ACTION_STEPS, _ACTION_SIZE, _EMBODIMENTS = 16, 32, 4


def _sizes(small: bool) -> dict[str, int]:
    return {
        "hidden_size": _WIDTH,
        "intermediate_size": 4 * _WIDTH,
        "num_attention_heads": _HEADS,
        "num_hidden_layers": 1 if small else 4,
    }


def siglip_tower(small: bool) -> Recipe:
    config = transformers.SiglipVisionConfig(**_sizes(small), patch_size=14)
    model = Selected(transformers.SiglipVisionModel(config), "last_hidden_state", "pooler_output")
    runs = [{"pixel_values": images(cameras)} for cameras in (2, 1, 3)]
    return Recipe(seeded(model), runs, {"pixel_values": {0: "cameras"}}, {"cameras": (1, 2, 8)})


def qwen_decoder(small: bool) -> Recipe:
    """Causal, with rotary positions and fewer heads for keys than for queries."""
    config = transformers.Qwen3Config(
        **_sizes(small), num_key_value_heads=2, head_dim=64, vocab_size=4096, use_cache=False
    )
    model = Selected(transformers.Qwen3Model(config), "last_hidden_state")
    runs = [
        {
            "input_ids": torch.randint(config.vocab_size, shape),
            "attention_mask": padding_mask(*shape),
        }
        for shape in ((2, 40), (1, 296), (3, 1))
    ]
    bounds = {"batch": (1, 1, 8), "sequence": (1, 296, 512)}
    return Recipe(seeded(model), runs, dict.fromkeys(runs[0], TOKEN_AXES), bounds)


def diffusion_transformer(small: bool) -> Recipe:
    runs = [
        {
            "actions": torch.randn(batch, _ACTION_STEPS, _ACTION_SIZE),
            "timestep": torch.randint(1000, (batch,)),
            "embodiment": torch.randint(_EMBODIMENTS, (batch,)),
            "context": torch.randn(batch, tokens, _WIDTH),
            "context_mask": padding_mask(batch, tokens).bool(),
        }
        for batch, tokens in ((2, 40), (1, 296), (3, 9))
    ]
    axes = {name: {0: "batch"} for name in runs[0]}
    axes["context"] = axes["context_mask"] = TOKEN_AXES
    bounds = {"batch": (1, 1, 8), "sequence": (1, 296, 512)}
    return Recipe(seeded(_ActionHead(2 if small else 8)), runs, axes, bounds)


class _EmbodimentLinear(nn.Module):
    """A linear layer with a weight for each kind of robot."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(_EMBODIMENTS, inputs, outputs))
        self.bias = nn.Parameter(torch.empty(_EMBODIMENTS, outputs))
        # `seeded` takes all axes but the first for inputs, and so draws too small a weight.
        self.gain = math.sqrt(outputs)

    def forward(self, x: torch.Tensor, embodiment: torch.Tensor) -> torch.Tensor:
        return torch.bmm(x, self.weight[embodiment]) * self.gain + self.bias[embodiment][:, None]


class _AdaptiveNorm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(_WIDTH, 2 * _WIDTH)
        self.norm = nn.LayerNorm(_WIDTH, elementwise_affine=False)

    def forward(self, x: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        scale, shift = self.linear(functional.silu(time)).chunk(2, dim=1)
        return self.norm(x) * (1 + scale[:, None]) + shift[:, None]


class _Block(nn.Module):
    """Attends to `context` where there is one, or else to its own input."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = _AdaptiveNorm()
        self.query, self.key, self.value, self.out = (nn.Linear(_WIDTH, _WIDTH) for _ in range(4))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(_WIDTH),
            nn.Linear(_WIDTH, 4 * _WIDTH),
            nn.GELU("tanh"),
            nn.Dropout(0.2),
            nn.Linear(4 * _WIDTH, _WIDTH),
        )

    def forward(
        self,
        x: torch.Tensor,
        time: torch.Tensor,
        context: torch.Tensor | None = None,
        mask: torch.Tensor | None = None,
    ) -> torch.Tensor:
        normed = self.norm(x, time)
        source = normed if context is None else context
        heads = [
            each.unflatten(-1, (_HEADS, -1)).transpose(1, 2)
            for each in (self.query(normed), self.key(source), self.value(source))
        ]
        attended = functional.scaled_dot_product_attention(*heads, attn_mask=mask)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class _ActionHead(nn.Module):
    """One denoising step. Blocks of cross-attention and of self-attention alternate."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.time = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH))
        self.encoder = _EmbodimentLinear(_ACTION_SIZE, _WIDTH)
        self.positions = nn.Embedding(_ACTION_STEPS, _WIDTH)
        self.blocks = nn.ModuleList(_Block() for _ in range(layers))
        self.norm = _AdaptiveNorm()
        self.decoder = _EmbodimentLinear(_WIDTH, _ACTION_SIZE)

    def forward(
        self,
        actions: torch.Tensor,
        timestep: torch.Tensor,
        embodiment: torch.Tensor,
        context: torch.Tensor,
        context_mask: torch.Tensor,
    ) -> Tensors:
        half = _WIDTH // 2
        exponents = -math.log(10000) * torch.arange(half, dtype=torch.float32) / (half - 1)
        angles = timestep[:, None].float() * exponents.exp()[None]
        time = self.time(torch.cat([angles.cos(), angles.sin()], -1))
        x = self.encoder(actions, embodiment) + self.positions(torch.arange(actions.shape[1]))
        for index, block in enumerate(self.blocks):
            x = (
                block(x, time)
                if index % 2
                else block(x, time, context, context_mask[:, None, None])
            )
        return {"velocity": self.decoder(self.norm(x, time), embodiment)}
