"""BERT-base, MiniLM and distilgpt2."""

import torch
import transformers
from torch import nn

from .recipe import Recipe, Selected, Tensors, padding_mask, seeded

TOKEN_AXES = {0: "batch", 1: "sequence"}


def bert_base(small: bool) -> Recipe:
    return _encoder(transformers.BertConfig(num_hidden_layers=1 if small else 12))


def minilm(small: bool) -> Recipe:
    layers = 1 if small else 6
    return _encoder(
        transformers.BertConfig(num_hidden_layers=layers, hidden_size=384, intermediate_size=1536)
    )


def _encoder(config: transformers.BertConfig) -> Recipe:
    model = Selected(transformers.BertModel(config), "last_hidden_state", "pooler_output")
    runs = [
        {
            "input_ids": torch.randint(config.vocab_size, shape),
            "attention_mask": padding_mask(*shape),
            "token_type_ids": torch.randint(2, shape),
        }
        for shape in ((2, 128), (1, 8), (4, 77))
    ]
    bounds = {"batch": (1, 8, 32), "sequence": (1, 128, 256)}
    return Recipe(seeded(model), runs, dict.fromkeys(runs[0], TOKEN_AXES), bounds)


def distilgpt2(small: bool) -> Recipe:
    """A prompt on an empty cache, a few more tokens, then one token."""
    config = transformers.GPT2Config(n_layer=1 if small else 6)
    model = seeded(_CachedDecoder(config))
    batch, seen, runs = 2, 0, []
    empty = torch.zeros(batch, config.n_head, 0, config.n_embd // config.n_head)
    cache = {f"past_{name}": empty for name in model.entries}
    for length in (7, 3, 1):
        # The second prompt has tokens that nothing may attend to.
        mask = torch.ones(batch, seen + length, dtype=torch.int64)
        mask[1, 1:3] = 0
        step = {
            "input_ids": torch.randint(config.vocab_size, (batch, length)),
            "attention_mask": mask,
            "position_ids": (mask.cumsum(1) - 1)[:, seen:].contiguous(),
            **cache,
        }
        runs.append(step)
        outputs = model(**step)
        cache = {f"past_{name}": outputs[f"present_{name}"] for name in model.entries}
        seen += length
    first, second, third = runs
    alone = {name: tensor[:1] for name, tensor in third.items()}
    axes = {
        "input_ids": TOKEN_AXES,
        "attention_mask": {0: "batch", 1: "total"},
        "position_ids": TOKEN_AXES,
        **{name: {0: "batch", 2: "past"} for name in cache},
    }
    bounds = {
        "batch": (1, 2, 8),
        "sequence": (1, 1, 128),
        "past": (0, 64, 256),
        "total": (1, 65, 384),
    }
    return Recipe(model, [second, first, third, alone], axes, bounds)


class _CachedDecoder(nn.Module):
    """GPT-2 with its cache as plain inputs and outputs."""

    def __init__(self, config: transformers.GPT2Config) -> None:
        super().__init__()
        self.model = transformers.GPT2LMHeadModel(config)
        self.layers = range(config.n_layer)
        self.entries = [f"{kind}_{layer}" for layer in self.layers for kind in ("key", "value")]

    def forward(self, **inputs: torch.Tensor) -> Tensors:
        cache = transformers.DynamicCache()
        for layer in self.layers:
            cache.update(inputs.pop(f"past_key_{layer}"), inputs.pop(f"past_value_{layer}"), layer)
        logits = self.model(**inputs, past_key_values=cache, use_cache=True).logits
        present = [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]
        names = [f"present_{name}" for name in self.entries]
        return {"logits": logits, **dict(zip(names, present, strict=True))}
