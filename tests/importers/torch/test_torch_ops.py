"""The converters, against eager PyTorch."""

from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

import tvm_trt
from tests.support.checks import TOLERANCE, assert_close
from tests.support.machine import target_for
from tests.support.torch_cases import Function, check, tensor
from tvm_trt_runtime.errors import ModelError

AUTO = Dim.DYNAMIC


def test_unary_functions(executor):
    def model(x, positive, count):
        small = x * 1e-6
        return (
            *(f(x) for f in (torch.abs, torch.neg, torch.sign, torch.erf, torch.tanh, torch.expm1)),
            *(f(x) for f in (F.gelu, F.silu, F.relu6, F.elu, F.softplus, F.hardswish, F.mish)),
            *(f(positive) for f in (torch.rsqrt, torch.log2, torch.log10, torch.reciprocal)),
            *(f(count / 2) for f in (torch.round, torch.floor, torch.ceil, torch.trunc)),
            *(f(count) for f in (torch.sin, torch.exp2, torch.floor, torch.isnan, torch.relu)),
            torch.log1p(small) * 1e6,
            torch.expm1(small) * 1e6,
            F.gelu(x, approximate="tanh"),
            F.leaky_relu(x, 0.3),
            *(x.erfc(), x.hypot(positive), x.round(decimals=1)),
            x.clamp(min=-0.5),
            x.clamp(-positive, positive),
            count.clamp(-2, 3),
        )

    inputs = [tensor(3, 8), tensor(3, 8, low=0.1, high=2), tensor(3, 8, dtype="int64")]
    check(model, executor, inputs)


def test_dtypes_are_promoted_as_pytorch_does(executor):
    def model(x, half, count, narrow, flag, scalar):
        return (
            *(count + 0.5, count / 4, count * x, count + narrow, narrow + 3, count**2),
            *(half + x, half * scalar, half * count, half * 1e-3 * 1e5, half + flag),
            *(flag + flag.flip(0), flag * 3, flag & (count > 0), ~flag, flag.sum(), flag > (x > 0)),
            *(count > 0.5, count == x, narrow < count, torch.where(flag, count, 0.25)),
            *(torch.cat([count, x]), torch.maximum(narrow, x), narrow.cumsum(0), narrow.sum()),
            *(torch.add(x, count, alpha=2), torch.sub(count, narrow, alpha=3), 1 - narrow),
            *(count // 4, count % -4, torch.fmod(count, 4), x % 0.7, x // 0.3, x.long(), x.bool()),
            *(torch.div(count, -4, rounding_mode="trunc"), x.div(0.3, rounding_mode="trunc")),
        )

    inputs = [tensor(8, dtype=each) for each in ("float32", "float16", "int64", "int32", "bool")]
    inputs[1] = inputs[1] / 8
    check(model, executor, [*inputs, tensor()])


def test_masks_of_other_ranks(executor):
    def model(x, higher, lower, value):
        written = x.clone()
        written[:, :, lower] = -1.0
        return (
            x.masked_fill(higher, 0),
            x.masked_fill(lower, float("-inf")),
            x.masked_fill(lower, value),
            torch.where(higher, x, 2),
            x.masked_scatter(lower, x * 2),
            written,
        )

    masks = [tensor(1, 1, 1, 12, dtype="bool"), tensor(12, dtype="bool")]
    check(model, executor, [tensor(1, 4, 12), *masks, tensor()])


def test_in_place_ops_and_views(executor):
    def model(x):
        y = x * 2
        view = y[:, 1:3]
        view += 1
        y[0] = 5
        y[1:, ::2] = x[:-1, 1::2]
        return y.relu_(), view, x.add_(1) * 2

    check(model, executor, [tensor(3, 6)])


def test_movement_with_dynamic_sizes(executor):
    def model(x):
        x = x + 1
        batch, length, _ = x.shape
        return (
            *(x[:, -1], x[:, 1:], x[:, :-1], x[:, ::2], x[:, length // 2 :], x[:, -2:], x[:, :0]),
            *(
                x.flatten(0, 1),
                x.reshape(-1, 2),
                x.transpose(0, 2),
                x[:, None].expand(-1, 3, -1, -1),
            ),
            *(*x.chunk(2, -1), *x.split([1, length - 1], 1), torch.stack([x, x * 2], 1)),
            *(x.repeat(2, 1, 1), x[0, 0].repeat(batch, 2), x.flip(1, 2), x.roll(1, 2), x.tril()),
            *(F.pad(x, (1, -1, 0, 2), value=3), F.pad(x, (2, 1), "reflect")),
            *(F.pad(x, (0, 0, 0, -length % 4)), F.pad(x, (0, 0, 6 - length, 0), value=1)),
            torch.cat([torch.tensor([]), x, x.new_ones(batch, 2, 4)], 1),
        )

    feeds = [[tensor(2, 7, 4)], [tensor(1, 4, 4)], [tensor(3, 9, 4)]]
    check(model, executor, *feeds, axes=[{0: AUTO, 1: AUTO}])


def test_sizes_as_numbers(executor):
    def model(x):
        length = x.shape[1]
        return (
            *(x * length, x / length**0.5, x * (1 / length), x + (3 - length), x.sum(1) > length),
            *(torch.arange(length), torch.arange(1, 2 * length, 3), torch.arange(length) * 0.5),
            *(torch.full((length // 2,), length), length * 2),
        )

    check(model, executor, [tensor(2, 6)], [tensor(2, 11)], axes=[{1: AUTO}])


def test_indexing(executor):
    def model(x, rows, columns):
        x = x + 1
        grid = columns.abs()[None, :, None].expand(2, -1, 3)
        places = torch.tensor([2, -1, 0])
        return (
            *(
                x[rows],
                x[:, columns],
                x[rows[:, None], columns],
                x[rows, :, rows],
                x[:, rows, rows],
            ),
            *(x.index_select(1, columns.abs()), x.gather(1, grid), x.diagonal(1, 1, 2)),
            *(F.embedding(columns.abs(), x[0]), x.diagonal(-1, 0, 2), x.unfold(1, 2, 2)),
            *(x.scatter(1, grid[:, :1], 7.0), x.scatter(1, grid[:, :1], x * 2)),
            x.index_put((places[:2] + 0, places[1:]), x[0, :2]),
            x.index_copy(1, places.abs(), x[:, :3] * 2),
            x.index_fill(1, places, 0.5),
            x[0, 0, 0].index_copy(0, places[:1] * 0, x[1, 0, 0]),
        )

    inputs = [tensor(3, 5, 4), torch.tensor([-1, 0]), torch.tensor([4, -2, 0, 1])]
    check(model, executor, inputs)


def test_reductions(executor):
    def model(x):
        return (
            *(x.sum(), x.sum(1, keepdim=True), x.mean((0, 2)), x.prod(2), x.amax(1), x.min()),
            *(*x.max(1), x.argmin(), x.argmax(2, keepdim=True), (x > 1).any(1), (x > -2).all()),
            *(x.var(1), x.std(), x.var(1, correction=0), x.norm(dim=1), x.norm(3), x.logsumexp(1)),
            *(*x.kthvalue(2), *x.median(-1), torch.bucketize(x, torch.tensor([-1.0, 0, 1]))),
            *(x.softmax(1), x.log_softmax(-1), x.cumsum(1), *x.topk(2), *x.sort(-1, True)),
        )

    check(model, executor, [tensor(2, 5, 4)], [tensor(2, 3, 4)], axes=[{1: AUTO}])


def test_products_and_norms(executor):
    def model(x, linear, *norms):
        return (
            *(linear(x), x @ x.transpose(1, 2), x @ x[0, 0], torch.einsum("bij,bkj->ik", x, x)),
            torch.addmm(linear.bias, x[0], linear.weight.T, beta=0.5, alpha=2),
            *(norm(x) for norm in norms),
        )

    norms = (
        *(nn.LayerNorm(6), nn.LayerNorm([4, 6], elementwise_affine=False), nn.RMSNorm(6)),
        *(nn.BatchNorm1d(4), nn.BatchNorm1d(4, affine=False), nn.GroupNorm(2, 4)),
        nn.InstanceNorm1d(4, affine=True),
    )
    module = Function(model, nn.Linear(6, 3), *norms)
    report = check(module, executor, [tensor(2, 4, 6)], [tensor(3, 4, 6)], axes=[{0: AUTO}])
    assert {"nn.layer_norm", "nn.batch_norm", "nn.group_norm"} <= set(report.partitions[0].ops)


def test_instance_norms_stay_whole_unless_they_have_running_statistics(executor):
    tracking = nn.InstanceNorm2d(4, affine=True, track_running_stats=True)
    tracking(tensor(2, 4, 5, 6) * 3 + 1)
    module = Function(
        lambda x, *norms: (*(norm(x) for norm in norms), norms[0](x[0])),
        *(nn.InstanceNorm2d(4, eps=0.1, affine=True), nn.InstanceNorm2d(4), tracking),
    )
    feeds = [[tensor(2, 4, 5, 6)], [tensor(3, 4, 7, 6)]]
    report = check(module, executor, *feeds, axes=[{0: AUTO, 2: AUTO}])
    assert report.partitions[0].ops["nn.instance_norm"] == 3
    check(F.instance_norm, executor, feeds[0], [tensor(2, 3, 5, 6)], axes=[{1: AUTO}])


def test_a_large_float16_instance_norm_that_is_left_to_tvm(executor, tmp_path):
    x, path = tensor(1, 2, 256, 256).half() + 2, tmp_path / "norm.so"
    program = torch.export.export(nn.InstanceNorm2d(2), (x,))
    tvm_trt.compile(program, tvm_trt.Options(keep_in_tvm=["*"]), target_for(executor)).export(path)
    actual, expected = tvm_trt.load(path, executor)(x), F.instance_norm(x.float())
    assert_close(actual.float().numpy(), expected.numpy(), TOLERANCE["float16"])


def test_convolution_pooling_and_resizing(executor):
    def model(x, line, *layers):
        return (
            line(x[:, :, 0]),
            *(layer(x) for layer in layers),
            *(F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)),
            *(F.max_pool1d(x[0, :, :, :6], 2), F.avg_pool2d(x[0], 2), F.adaptive_avg_pool2d(x, 1)),
            *(F.interpolate(x, scale_factor=2), F.interpolate(x, scale_factor=1.5)),
            F.interpolate(x, (5, 12), mode="bilinear", align_corners=True),
            F.interpolate(x, scale_factor=0.75, mode="bilinear"),
        )

    module = Function(
        model,
        nn.Conv1d(4, 3, 3, dilation=2, bias=False),
        nn.Conv2d(4, 6, 3, 2, 1, groups=2),
        nn.Conv2d(4, 2, 2, padding="same"),
        nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1),
    )
    feeds = [[tensor(2, 4, 9, 10)], [tensor(2, 4, 12, 7)]]
    check(module, executor, *feeds, axes=[{2: AUTO, 3: AUTO}])


def test_windows_at_the_border(executor):
    def model(x):
        return (
            F.max_pool2d(x, 2, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.adaptive_avg_pool2d(x, (2, 4)),
            F.adaptive_max_pool2d(x, (1, 3)),
            F.interpolate(x, (7, 9), mode="bicubic"),
            F.grid_sample(x, x[:, :, :, :2].tanh(), align_corners=False),
            F.pixel_shuffle(x, 2),
        )

    check(model, executor, [tensor(1, 4, 5, 6)])


def test_attention(executor):
    def model(query, key, value, mask):
        attend = F.scaled_dot_product_attention
        return (
            attend(query, key, value),
            attend(query, key, value, is_causal=True, scale=0.2),
            attend(query, key, value, mask[:, None, None]),
            attend(query, key, value, mask[:1].float() * -3),
            attend(query, key[:, :2], value[:, :2], enable_gqa=True),
            attend(query[0], key[0], value[0], is_causal=True),
        )

    def feed(queries, keys):
        mask = torch.arange(keys) < torch.tensor([[keys - 1], [0]])
        return [
            tensor(2, 4, queries, 8),
            tensor(2, 4, keys, 8),
            tensor(2, 4, keys, 8, seed=1),
            mask,
        ]

    keys = Dim("keys")
    axes = [{2: Dim("queries")}, {2: keys}, {2: keys}, {1: keys}]
    report = check(model, executor, feed(3, 5), feed(6, 2), axes=axes)
    assert report.partitions[0].ops["nn.attention"] == 3


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_model_in_half_precision(executor, dtype):
    module = Function(lambda x, linear, norm: norm(linear(x)), nn.Linear(8, 8), nn.LayerNorm(8))

    class Cast(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = module.to(dtype)

        def forward(self, x):
            return self.inner(x.to(dtype))

    check(Cast(), executor, [tensor(3, 8)])


def test_pytorchs_own_sequence_layers(executor):
    def model(x, encoder, recurrent):
        return encoder(x), recurrent(x)[0]

    layers = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.LSTM(8, 4, batch_first=True)
    check(Function(model, *layers), executor, [tensor(2, 3, 8)])


@pytest.mark.parametrize(
    ("kind", "steps", "options"),
    [
        (nn.LSTM, 33, {"bidirectional": True, "proj_size": 2}),
        (nn.GRU, 3, {"num_layers": 2, "bidirectional": True}),
        (nn.RNN, 33, {"nonlinearity": "relu", "bias": False}),
    ],
)
def test_recurrent_layers(executor, kind, steps, options):
    def model(x, layer):
        outputs, last = layer(x)
        return outputs, *(last if kind is nn.LSTM else [last])

    # There, the trace of an LSTM with projections has one axis too many in its last state.
    is_mistraced = kind is nn.LSTM and torch.__version__ < "2.12"
    with pytest.raises(ModelError, match="the shape") if is_mistraced else nullcontext():
        check(Function(model, kind(3, 4, **options)), executor, [tensor(steps, 2, 3)])


@pytest.mark.parametrize("rows", [3, 9])
def test_the_ops_of_a_mixture_of_experts(executor, rows):
    def model(x, weights, experts):
        counts = torch.histc(experts.float(), bins=4, min=0, max=3)
        ends = counts.cumsum(0, dtype=torch.int32)
        grouped = torch._grouped_mm(x.bfloat16(), weights.bfloat16(), ends)
        return grouped, torch.histc(x, bins=5, min=-0.5, max=0.7)

    experts = torch.tensor([0, 3, 3, 0, 2, 3, 2, 2, 0][:rows])
    check(model, executor, [tensor(rows, 8), tensor(4, 8, 16), experts])
