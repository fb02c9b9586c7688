"""`torch.compile(backend="tvm_trt")`."""

import copy

import pytest
import torch
from torch import nn

from tests.support.machine import target_for
from tests.support.processes import run_python
from tests.support.torch_cases import Function, tensor
from tests.support.torch_models import assert_same, device_for, moved
from tvm_trt.dynamo import backend
from tvm_trt_runtime.errors import ExecutionError
from tvm_trt_runtime.tensorrt import cache


@torch.library.custom_op("tvm_trt_tests::reverse", mutates_args=())
def reverse(x: torch.Tensor) -> torch.Tensor:
    return x.flip(-1)


reverse.register_fake(torch.empty_like)


@pytest.fixture(autouse=True)
def fresh(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(tmp_path / "cache"))
    torch.compiler.reset()


def compiled(model, executor, **keywords):
    options = {"executor": executor, "target": target_for(executor)}
    return torch.compile(model, backend=backend, options=options, **keywords)


def libraries():
    """How many were compiled. Each entry starts with its checksum."""
    paths = (cache.cache_folder() / entry.name for entry in cache.entries())
    return sum(path.read_bytes()[32:36] == b"\x7fELF" for path in paths)


def network(executor, function=lambda x, first, norm: norm(first(x).flatten(0, 1)).relu()):
    return Function(function, nn.Linear(4, 6), nn.BatchNorm1d(6)).to(device_for(executor))


def check(model, fast, executor, *shapes):
    for shape in shapes:
        x = moved(tensor(*shape), executor)
        assert_same(fast(x), model(x), executor)


@pytest.mark.parametrize(("dynamic", "count"), [(None, 2), (True, 1)])
def test_new_sizes_are_not_compiled_again(dynamic, count, executor, caplog):
    model = network(executor)
    with torch.inference_mode():
        fast = compiled(model, executor, dynamic=dynamic)
        check(model, fast, executor, (2, 3, 4), (3, 5, 4), (7, 2, 4), (5, 5, 4))
    assert libraries() == count and "PyTorch" not in caplog.text


@torch.no_grad()
def test_an_op_that_we_lack_stays_in_pytorch(executor, caplog):
    def function(x, first, norm):
        y = reverse(first(x).flatten(0, 1))
        x.mul_(2)
        return (norm(y) + y).view(x.shape[0], x.shape[1], -1), x.shape[0] * 2

    model = network(executor, function)
    fast = compiled(model, executor, dynamic=True)
    for shape in [(2, 3, 4), (3, 5, 4), (6, 2, 4)]:
        ours, theirs = (moved(tensor(*shape), executor) for _ in range(2))
        assert_same((fast(ours), ours), (model(theirs), theirs), executor)
    assert "tvm_trt_tests.reverse.default" in caplog.text and "whole" not in caplog.text
    assert libraries() == 2


@torch.no_grad()
def test_changed_weights_and_other_instances_are_noticed(executor):
    model = network(executor)
    other, fast = copy.deepcopy(model), compiled(model, executor)
    other.layers[0].bias.add_(1)
    check(model, fast, executor, (2, 3, 4))
    check(other, compiled(other, executor), executor, (2, 3, 4))
    model.layers[0].weight.mul_(-1)
    for _ in range(3):
        check(model, fast, executor, (2, 3, 4))
        model.layers[1].running_mean.sub_(0.5)
    # The buffer became an input at its first change.
    assert libraries() == 4


@torch.no_grad()
def test_buffers_and_views_behave_as_in_eager_mode(executor, caplog):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2, 2))

        def forward(self, x):
            y = self.total.add_(x) * 2
            return y, y.T[0], x.unbind()[1]

    model = Counter().to(device_for(executor))
    twin, fast = copy.deepcopy(model), compiled(model, executor)
    for _ in range(3):
        outcomes = []
        for call, x in ((each, moved(tensor(2, 2), executor)) for each in (fast, twin)):
            y, column, row = call(x)
            outcomes.append((y, column.neg_(), row.neg_(), x))
        assert_same((*outcomes[0], model.total), (*outcomes[1], twin.total), executor)
    assert libraries() == 1 and "PyTorch" not in caplog.text


def test_numbers_that_vary_give_the_right_values(executor):
    def function(x, count, scale):
        return x[:count] * scale

    fast, x = compiled(function, executor, dynamic=True), moved(tensor(9), executor)
    for count, scale in [(2, 0.5), (3, 0.5), (3, 1.5), (2, 0.5)]:
        assert_same(fast(x, count, scale), function(x, count, scale), executor)


def test_random_ops_draw_pytorchs_numbers(executor, caplog):
    def function(x):
        return (x * 2 + torch.randn_like(x)).tanh()

    x, draws = moved(tensor(4), executor), []
    for call in (compiled(function, executor), function):
        call(x)
        torch.manual_seed(0)
        draws.append([call(x), call(x)])
    assert_same(*draws, executor)
    assert "it is random" in caplog.text and libraries() == 2


def test_results_have_the_strides_of_eager_mode(executor):
    def function(x):
        return x.permute(2, 0, 1) * 2, x + 1

    fast, x = compiled(function, executor, dynamic=True), moved(tensor(2, 3, 4), executor)
    assert_same(fast(x), function(x), executor)
    assert [each.stride() for each in fast(x)] == [each.stride() for each in function(x)]


@pytest.mark.parametrize("norm_first", [False, True])
@torch.no_grad()
def test_the_fused_paths_of_transformer_layers_are_compiled(norm_first, executor, caplog):
    def function(x, padding, layer, attention):
        causal = torch.ones(3, 3, dtype=torch.bool, device=x.device).triu(1)
        x = layer(x, causal) if norm_first else layer(x, src_key_padding_mask=padding)
        # Larger scores would let the softmax amplify TF32's error beyond the tolerance.
        x = x / 2
        return attention(x, x, x, key_padding_mask=padding, average_attn_weights=norm_first)

    layer = nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", batch_first=True, norm_first=norm_first)
    model = Function(function, layer, nn.MultiheadAttention(8, 2, batch_first=True))
    inputs = moved((tensor(2, 3, 8), torch.arange(3) > torch.tensor([[2], [1]])), executor)
    model.to(device_for(executor))
    assert_same(compiled(model, executor)(*inputs), model(*inputs), executor)
    assert libraries() == 1 and "PyTorch" not in caplog.text


def test_backward_is_an_error(executor):
    model, x = network(executor), moved(tensor(2, 3, 4), executor)
    y = compiled(model, executor)(x)
    assert_same(y.mul_(2), model(x) * 2, executor)
    with pytest.raises(ExecutionError, match="for inference"):
        y.sum().backward()


def test_an_unknown_option_is_an_error():
    with pytest.raises(Exception, match=r"no option 'fp16'.*precision"):
        torch.compile(torch.relu, backend=backend, options={"fp16": True})(tensor(2))


def test_a_second_process_finds_the_back_end_and_the_library():
    code = """
import torch
options = {"executor": "reference", "target": "llvm"}
total = torch.compile(lambda x: x.sum(0) + 1, backend="tvm_trt", options=options)(torch.ones(5, 2))
print(total.tolist())
"""
    exec(code, {})
    (entry,) = cache.entries()
    written = (cache.cache_folder() / entry.name).stat().st_ino
    done = run_python("-c", code)
    assert done.stdout == "[6.0, 6.0]\n", done.stderr
    (later,) = cache.entries()
    assert later.last_used > entry.last_used
    assert (cache.cache_folder() / later.name).stat().st_ino == written
