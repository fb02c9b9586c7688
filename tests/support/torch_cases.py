"""Exports small PyTorch functions, and checks them against eager PyTorch."""

import torch
from torch.utils import _pytree as pytree

from tests.support.checks import check_model
from tests.support.data import random
from tvm_trt_runtime.ir.dtypes import to_numpy


def tensor(*shape, **keywords):
    return torch.from_numpy(random(*shape, **keywords))


def array(value):
    value = torch.as_tensor(value).detach().contiguous()
    if value.dtype == torch.bfloat16:
        return value.view(torch.int16).numpy().view(to_numpy("bfloat16"))
    return value.numpy()


class Function(torch.nn.Module):
    """`layers` become submodules with seeded weights. The function gets them after its inputs."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, torch.nn.ModuleList(layers)
        for seed, (name, weight) in enumerate(self.state_dict().items()):
            if weight.is_floating_point():
                limits = {"low": 0.5, "high": 1.5} if "running_var" in name else {}
                weight.copy_(0.5 * tensor(*weight.shape, seed=seed, **limits))
        self.eval()

    def forward(self, *inputs):
        return self.function(*inputs, *self.layers)


def export(module, inputs, axes=None):
    """`axes` has, for each input, its dynamic axes as torch.export takes them."""
    return torch.export.export(module, tuple(inputs), dynamic_shapes=axes and (tuple(axes),))


def check(module, executor, *feeds, axes=None, program=None, **expectations):
    """The module is exported with the first of `feeds`, and run with each."""
    module = module if isinstance(module, torch.nn.Module) else Function(module)
    runs = []
    for feed in feeds:
        outputs = pytree.tree_leaves(module(*(each.clone() for each in feed)))
        runs.append((list(map(array, feed)), [array(x) for x in outputs if x is not None]))
    program = program or export(module, [each.clone() for each in feeds[0]], axes)
    return check_model(program, runs, executor, **expectations)
