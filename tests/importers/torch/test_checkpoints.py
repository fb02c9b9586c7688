"""A state_dict or a checkpoint as the weights of a compiled program."""

import io

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import tvm_trt
from tests.support.checks import TOLERANCE, assert_close
from tests.support.machine import target_for
from tests.support.torch_cases import Function, array, check, tensor
from tvm_trt_runtime.errors import InputError

TOKENS = torch.tensor([[1, 5, 0], [2, 2, 4]])
TIED = ["embedding.weight", "head.weight"]


class LanguageModel(nn.Module):
    def __init__(self, seed):
        super().__init__()
        self.embedding, self.head = nn.Embedding(6, 4), nn.Linear(4, 6, bias=False)
        self.head.weight = self.embedding.weight
        self.first = self.second = nn.Linear(4, 4)
        self.pooler = nn.Linear(4, 1)
        self.register_buffer("shift", torch.empty(4))
        self.register_buffer("steps", torch.tensor(seed))
        self.register_buffer("scale", tensor(4), persistent=False)
        for number, weight in enumerate([*self.parameters(), self.shift]):
            weight.data.copy_(tensor(*weight.shape, seed=(seed, number)))

    def forward(self, tokens):
        hidden = self.second(self.first(self.embedding(tokens)).tanh())
        return self.head(hidden * self.scale + self.shift + torch.zeros_like(self.pooler.bias))


def compiled(module, path, executor="reference", **options):
    is_program = isinstance(module, torch.export.ExportedProgram)
    program = module if is_program else torch.export.export(module, (TOKENS,))
    tvm_trt.compile(program, tvm_trt.Options(**options), target_for(executor)).export(path)
    return path


def assert_runs_as(model, module, executor="reference"):
    (result,) = model.run({"tokens": TOKENS}).values()
    assert_close(result, array(module(TOKENS)), TOLERANCE[executor])


@pytest.fixture(scope="module")
def stripped(tmp_path_factory):
    """From a program that was saved, whose tied weights are no longer one object."""
    file = io.BytesIO()
    torch.export.save(torch.export.export(LanguageModel(0), (TOKENS,)), file)
    file.seek(0)
    path = tmp_path_factory.mktemp("tied") / "model.so"
    return compiled(torch.export.load(file), path, strip_weights=True)


@pytest.mark.parametrize("dropped", TIED)
def test_a_checkpoint_with_one_name_of_a_tied_weight(stripped, dropped, executor, tmp_path, caplog):
    new, file, built = LanguageModel(1), tmp_path / "model.safetensors", tmp_path / "built.so"
    state = {name: each.clone() for name, each in new.state_dict().items() if name != dropped}
    save_file(state, file)
    tvm_trt.build_engines(stripped, built, weights=file)
    assert_runs_as(tvm_trt.load(built, executor, weights=file, allow_build=False), new, executor)
    assert not caplog.records


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_whole_state_dict(dtype, executor, tmp_path):
    old, new = (LanguageModel(seed).to(dtype) for seed in (0, 1))
    model = tvm_trt.load(compiled(old, tmp_path / "model.so", executor), executor, refittable=True)
    shared = {f"{layer}.{name}" for layer in ("first", "second") for name in ("weight", "bias")}
    assert {each.name for each in model.weights} == {*TIED, *shared, "shift", "scale"}
    state = new.state_dict(keep_vars=True)
    device = "cuda" if executor == "tensorrt" and torch.cuda.is_available() else "cpu"
    model.refit({name: each.to(device) for name, each in state.items()})
    assert_runs_as(model, new, executor)
    save_file({k: each.clone() for k, each in old.state_dict().items()}, tmp_path / "old")
    model.refit(tmp_path / "old")
    assert_runs_as(model, old, executor)


def test_each_name_sets_a_tied_weight_and_two_must_agree(stripped):
    module = LanguageModel(0)
    model = tvm_trt.load(stripped, "reference", weights=module.state_dict(), refittable=True)
    for name in TIED:
        module.head.weight.data = tensor(6, 4, seed=name)
        model.refit({name: module.head.weight})
        assert_runs_as(model, module)
    with pytest.raises(InputError, match=r"'embedding.weight' and 'head.weight' are one tied"):
        model.refit({name: tensor(6, 4, seed=name) for name in TIED})
    with pytest.raises(InputError, match=r"no weight 'haed.weight'"):
        model.refit({"haed.weight": tensor(6, 4)})
    assert_runs_as(model, module)


def test_views_of_one_memory_keep_their_own_values(executor):
    pairs = torch.complex(tensor(3, 3), tensor(3, 3, seed=1))
    module = Function(lambda x: [x * each for each in module.buffers()])
    views = pairs.imag, pairs.conj().imag, pairs.imag.T, pairs.real, pairs.conj()[0, 0].imag
    for number, view in enumerate(views):
        module.register_buffer(f"view{number}", view)
    check(module, executor, [tensor(3, 3, seed=2)])


def test_a_view_with_the_negative_bit_as_a_new_weight(stripped):
    module = LanguageModel(0)
    view = torch.complex(module.shift, -module.shift).conj().imag
    model = tvm_trt.load(stripped, "reference", weights=module.state_dict() | {"shift": view})
    assert_runs_as(model, module)
