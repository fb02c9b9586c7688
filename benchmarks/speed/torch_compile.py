"""`torch.compile` of the float16 module, channels last, replayed as one CUDA graph."""

import torch

from ..models.recipe import Tensors
from . import suppression
from .cases import DETECTOR, TORCH, Case
from .graphs import Call, replayed, use_own_stream
from .networks import seeded_recipe


def load(case: Case, inputs: Tensors) -> dict[str, Call]:
    torch.set_grad_enabled(False)
    module = seeded_recipe(case).module
    module.to(case.device, torch.float16, memory_format=torch.channels_last)

    # The casts are inside, where they fuse with their neighbours.
    @torch.compile(dynamic=False)
    def forward(given: Tensors) -> Tensors:
        halves = {name: x.half() if x.is_floating_point() else x for name, x in given.items()}
        return {name: result.float() for name, result in module(**halves).items()}

    def call() -> Tensors:
        return forward(inputs)

    if case.device == "cuda":
        use_own_stream()
        call = replayed(call)
    return {TORCH: suppression.then_torchvision(call) if case.model == DETECTOR else call}
