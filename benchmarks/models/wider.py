"""Models of other kinds than those that the rewrites were first measured on."""

import torch
import transformers
from torch import nn
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from .recipe import Recipe, Selected, Tensors, images, seeded
from .vision import classifier


def convnext_tiny(small: bool) -> Recipe:
    config = transformers.ConvNextConfig(num_labels=1000, depths=[1] * 4 if small else [3, 3, 9, 3])
    return classifier(Selected(transformers.ConvNextForImageClassification(config), "logits"))


def swin_tiny(small: bool) -> Recipe:
    config = transformers.SwinConfig(
        num_labels=1000, depths=[2, 1, 1, 1] if small else [2, 2, 6, 2]
    )
    return classifier(Selected(transformers.SwinForImageClassification(config), "logits"))


def llama_prefill(small: bool) -> Recipe:
    """The hidden states of a prompt, with grouped heads."""
    width, tokens, layers = (256, 64, 1) if small else (2048, 1024, 6)
    config = transformers.LlamaConfig(
        hidden_size=width,
        intermediate_size=11 * width // 4,
        num_hidden_layers=layers,
        num_attention_heads=width // 64,
        num_key_value_heads=width // 256,
        vocab_size=4096,
        use_cache=False,
    )
    model = Selected(transformers.LlamaModel(config), "last_hidden_state")
    return Recipe(seeded(model), [{"input_ids": torch.randint(config.vocab_size, (1, tokens))}])


def image_decoder(small: bool) -> Recipe:
    """That of a latent diffusion model, which makes 512x512 pixels of 64x64 latents."""
    widths, size = ((64, 32), 16) if small else ((512, 512, 256, 128), 64)
    return Recipe(seeded(_Decoder(widths)), [{"latents": torch.randn(1, 4, size, size)}])


def whisper_base_encoder(small: bool) -> Recipe:
    config = transformers.WhisperConfig(
        d_model=512,
        encoder_attention_heads=8,
        encoder_ffn_dim=2048,
        encoder_layers=1 if small else 6,
    )
    model = Selected(WhisperEncoder(config), "last_hidden_state")
    return Recipe(seeded(model), [{"input_features": torch.randn(1, config.num_mel_bins, 3000)}])


def t5_base_encoder(small: bool) -> Recipe:
    """RMS norms, and attention with a learned bias."""
    config = transformers.T5Config(
        d_model=768, d_ff=3072, num_heads=12, num_layers=1 if small else 12
    )
    model = seeded(Selected(transformers.T5EncoderModel(config), "last_hidden_state"))
    for block in model.model.encoder.block:
        # T5 does not scale its scores, since its trained queries are small.
        block.layer[0].SelfAttention.q.weight /= config.d_kv**0.5
    return Recipe(model, [{"input_ids": torch.randint(config.vocab_size, (1, 256))}])


def efficientnet_b0(small: bool) -> Recipe:
    config = transformers.EfficientNetConfig(
        width_coefficient=1.0,
        depth_coefficient=0.25 if small else 1.0,
        hidden_dim=1280,
        num_labels=1000,
    )
    model = transformers.EfficientNetForImageClassification(config)
    # The parser refuses its own, which has a window of 1280x1280.
    model.efficientnet.pooler = nn.AdaptiveAvgPool2d(1)
    return classifier(Selected(model, "logits"))


def super_resolution(small: bool) -> Recipe:
    """Dense blocks as in ESRGAN, and pixel shuffles, which make 512x512 pixels of 128x128."""
    blocks, size = (1, 16) if small else (12, 128)
    return Recipe(seeded(_Upscaler(blocks)), [{"image": images(1, size, size)}])


def wav2vec2_base(small: bool) -> Recipe:
    """Ten seconds of sound."""
    model = transformers.Wav2Vec2Model(
        transformers.Wav2Vec2Config(num_hidden_layers=1 if small else 12)
    )
    nn.utils.parametrize.remove_parametrizations(model.encoder.pos_conv_embed.conv, "weight")
    sound = torch.randn(1, 8_000 if small else 160_000)
    return Recipe(seeded(Selected(model, "last_hidden_state")), [{"input_values": sound}])


def segformer_b0(small: bool) -> Recipe:
    config = transformers.SegformerConfig(num_labels=150, depths=[1 if small else 2] * 4)
    model = Selected(transformers.SegformerForSemanticSegmentation(config), "logits")
    sample = {"pixel_values": images(1, *[64 if small else 512] * 2)}
    return Recipe(seeded(model, sample), [sample])


def mobilevit_small(small: bool) -> Recipe:
    config = transformers.MobileViTConfig(num_labels=1000)
    model = Selected(transformers.MobileViTForImageClassification(config), "logits")
    sample = {"pixel_values": images(1, *[64 if small else 256] * 2)}
    return Recipe(seeded(model, sample), [sample])


def deberta_small(small: bool) -> Recipe:
    """Attention that gathers its scores of relative positions."""
    config = transformers.DebertaV2Config(
        hidden_size=768,
        num_attention_heads=12,
        intermediate_size=3072,
        num_hidden_layers=1 if small else 6,
        vocab_size=8192,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        position_biased_input=False,
    )
    model = Selected(transformers.DebertaV2Model(config), "last_hidden_state")
    return Recipe(seeded(model), [{"input_ids": torch.randint(config.vocab_size, (1, 256))}])


def modernbert_base(small: bool) -> Recipe:
    """Rotary embeddings, gated GELUs, and attention in a sliding window for two layers of three."""
    config = transformers.ModernBertConfig(num_hidden_layers=2 if small else 22)
    model = Selected(transformers.ModernBertModel(config), "last_hidden_state")
    return Recipe(seeded(model), [{"input_ids": torch.randint(config.vocab_size, (1, 256))}])


class _DenseBlock(nn.Module):
    def __init__(self, width: int = 64, growth: int = 32) -> None:
        super().__init__()
        self.growing = nn.ModuleList(
            nn.Conv2d(width + n * growth, growth, 3, padding=1) for n in range(4)
        )
        self.last = nn.Conv2d(width + 4 * growth, width, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = [x]
        for layer in self.growing:
            features.append(nn.functional.leaky_relu(layer(torch.cat(features, 1)), 0.2))
        return x + 0.2 * self.last(torch.cat(features, 1))


class _Upscaler(nn.Module):
    def __init__(self, blocks: int) -> None:
        super().__init__()
        layers = [nn.Conv2d(3, 64, 3, padding=1), *(_DenseBlock() for _ in range(blocks))]
        for _ in range(2):
            layers += [nn.Conv2d(64, 256, 3, padding=1), nn.PixelShuffle(2), nn.LeakyReLU(0.2)]
        self.layers = nn.Sequential(*layers, nn.Conv2d(64, 3, 3, padding=1))

    def forward(self, image: torch.Tensor) -> Tensors:
        return {"upscaled": self.layers(image)}


def _norm_and_convolution(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.GroupNorm(32, inputs, 1e-6), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)]


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        layers = _norm_and_convolution(inputs, outputs) + _norm_and_convolution(outputs, outputs)
        self.layers = nn.Sequential(*layers)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.shortcut(x) + self.layers(x)


class _PixelAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(32, width, 1e-6)
        self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tokens = self.norm(x).flatten(2).transpose(1, 2)[:, None]
        mixed = nn.functional.scaled_dot_product_attention(
            self.q(tokens), self.k(tokens), self.v(tokens)
        )
        return x + self.out(mixed[:, 0]).transpose(1, 2).reshape(x.shape)


class _Decoder(nn.Module):
    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        width = widths[0]
        layers = [nn.Conv2d(4, width, 3, padding=1), _Residual(width, width)]
        layers += [_PixelAttention(width), _Residual(width, width)]
        for level, following in enumerate(widths):
            if level:
                layers += [nn.Upsample(scale_factor=2), nn.Conv2d(width, width, 3, padding=1)]
            layers += [_Residual(width, following), _Residual(following, following)]
            width = following
        self.layers = nn.Sequential(*layers, *_norm_and_convolution(width, 3))

    def forward(self, latents: torch.Tensor) -> Tensors:
        return {"image": self.layers(latents)}
