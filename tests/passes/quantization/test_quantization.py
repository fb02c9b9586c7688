import json

import numpy as np
import pytest

import tvm_trt
from tests.support import ir
from tests.support.data import random
from tests.support.precision import (
    Net,
    compile_and_load,
    nodes_of,
    original_outputs,
    partitioned,
    reasons,
)
from tvm_trt.compiler import import_and_partition
from tvm_trt.frontends import stored_bundle
from tvm_trt.observing.samples import read_samples
from tvm_trt.passes.precision.statistics import Rows
from tvm_trt.passes.quantization.scales import Quantizer
from tvm_trt_runtime.errors import InputError

WIDTH = 64
DTYPES = {"int8": "int8", "fp8": "float8_e4m3fn"}


def mlp():
    net = Net(x=random(2, 16, WIDTH))
    hidden = net.Relu("relu", net.Add("bias", net.dense("fc1", "x", WIDTH, WIDTH), random(WIDTH)))
    return net, net.model(net.dense("fc2", hidden, WIDTH, 32), net.dense("side", "x", WIDTH, 32))


def batches(count=4, gains=1):
    return ({"x": random(2, 16, WIDTH, seed=seed + 1) * gains} for seed in range(count))


def worst_error(model, loaded, inputs):
    pairs = zip(loaded.run(inputs).values(), original_outputs(model, inputs), strict=True)
    return max(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) for ours, theirs in pairs)


@pytest.mark.parametrize(
    ("quantize", "calibration", "precision", "limit"),
    [
        ("int8", "max", "fp16", 0.03),
        ("int8", "percentile", "fp32", 0.03),
        ("int8", "entropy", "bf16", 0.04),
        ("fp8", "max", "fp16", 0.07),
    ],
)
def test_a_calibrated_model_is_close_on_new_data(quantize, calibration, precision, limit, executor):
    net, model = mlp()
    options = tvm_trt.Options(
        precision=precision, quantize=quantize, calibration=calibration, samples=batches()
    )
    loaded, report = compile_and_load(model, options, executor)
    (partition,) = report.partitions
    assert set(partition.precision.multiply_adds) == {DTYPES[quantize]}
    assert 1e-3 < worst_error(model, loaded, net.inputs) < limit


def test_the_library_holds_8_bit_weights_and_scales_but_no_samples():
    options = tvm_trt.Options(precision="fp16", quantize="int8", samples=batches())
    bundle = stored_bundle(import_and_partition(mlp()[1], options))
    (subgraph,) = bundle.subgraphs
    stored = [node for node in nodes_of(subgraph, "dequantize") if node.inputs[0].weight]
    assert len(stored) == 3
    for node in stored:
        steps, scales = (each.weight for each in node.inputs)
        assert (steps.data.dtype, steps.transforms[-1]) == (np.int8, "quantize int8")
        assert scales.data.shape == steps.data.shape[:1]
    # fc1 and side share the quantization of x, and no cast parts a product from its operands.
    assert len(nodes_of(subgraph, "quantize")) == 2
    makers = {node.outputs[0]: node.op.name for node in subgraph.nodes}
    for product in nodes_of(subgraph, "matmul"):
        assert makers[product.inputs[0]] == "dequantize"
        assert {tensor.dtype for tensor in (*product.inputs, *product.outputs)} == {"float32"}
    assert bundle.manifest.options == json.loads(json.dumps(options.to_dict()))
    assert "samples" not in bundle.manifest.options


def test_smoothing_tames_columns_with_outliers(executor):
    gains = np.where(np.arange(WIDTH) % 16, 1, 40).astype("float32")
    net = Net(x=random(2, 16, WIDTH) * gains)
    model = net.model(net.MatMul("fc", "x", random(WIDTH, 32) / gains[:, None]))
    options = tvm_trt.Options(precision="fp16", quantize="int8", samples=batches(gains=gains))
    loaded, report = compile_and_load(model, options, executor)
    assert set(report.partitions[0].precision.multiply_adds) == {"int8"}
    assert worst_error(model, loaded, net.inputs) < 0.03


def test_the_report_says_why_a_product_is_not_quantized():
    # One row is far larger than the rest, which a single scale would round to zero.
    rows = random(32, WIDTH) * np.where(np.arange(32), 1, 500).astype("float32")[:, None]
    net = Net(x=random(32, WIDTH), rows=rows, image=random(1, 3, 4, 4))
    outputs = [
        net.dense("good", "x", WIDTH, 16),
        net.dense("named", "x", WIDTH, 16),
        net.dense("uneven", "rows", WIDTH, 16),
        net.ArgMax("pick", net.dense("logits", "x", WIDTH, 16), axis=1),
        net.Conv("conv", "image", random(2, 3, 1, 1)),
    ]
    options = {"precision": "fp16", "quantize": "int8", "samples": net.inputs}
    _, report = partitioned(net.model(*outputs), keep_fp32=["named"], **options)
    found = reasons(report, "not_quantized")
    parts = {
        "named": "keep_fp32",
        "uneven": "above 4%",
        "logits": "decides",
        "conv": "convolutions",
    }
    assert set(found) == set(parts)
    assert all(part in found[name] for name, part in parts.items())


def test_calibration_reaches_a_partition_behind_tvm():
    case = ir.two_engines(batch="n", width=16)
    samples = [{"x0": feed[0]} for feed in case.feeds()]
    _, report = partitioned(ir.module(case), quantize="int8", samples=samples)
    assert [set(each.precision.multiply_adds) for each in report.partitions] == [{"int8"}] * 2


def test_percentile_and_entropy_ignore_a_rare_outlier():
    data = random(4096, WIDTH)
    data[7, :] = 1
    data[7, 3] = 50
    rows = Rows(WIDTH)
    rows.add(data)

    def threshold(method):
        found = Quantizer("int8", "float32", method)._try(rows, [random(WIDTH, 8)], None)
        return float(found.scale) * 127

    assert threshold("max") == pytest.approx(50)
    assert 3 < threshold("percentile") < 6
    assert 3 < threshold("entropy") < 10


def test_drawn_rows_are_bounded_and_peaks_are_exact():
    rows = Rows(4096)
    for seed in range(4):
        rows.add(random(200, 4096, seed=seed) + (seed == 1) * np.float32(100))
    assert rows.drawn.shape == (256, 4096)
    assert rows.peaks.min() > 100
    assert 0.15 < np.mean(rows.drawn[:, 0] > 50) < 0.35


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_imported_pairs_reach_tensorrt_in_one_partition(precision, executor):
    # Data on the grid of its scale, so that no rounding of it changes a step.
    net = Net(x=random(16, WIDTH, dtype="int8").astype("float32") / 4)
    zero, scales = np.int8(0), random(32, low=0.01, high=0.02)
    x = net.DequantizeLinear("dx", net.QuantizeLinear("qx", "x", 0.125, zero), 0.125, zero)
    steps = random(WIDTH, 32, dtype="int8", low=-127, high=128)
    weight = net.DequantizeLinear("dw", steps, scales, np.zeros(32, "int8"), axis=1)
    model = net.model(net.Relu("relu", net.MatMul("fc", x, weight)))
    loaded, report = compile_and_load(model, tvm_trt.Options(precision=precision), executor)
    assert not report.fallbacks
    assert [set(each.precision.multiply_adds) for each in report.partitions] == [{"int8"}]
    assert worst_error(model, loaded, net.inputs) < 3e-3


GOOD = random(2, 16, WIDTH)
WITH_NAN = np.where(np.arange(WIDTH) == 5, np.nan, GOOD).astype("float32")


@pytest.fixture(scope="module")
def manifest():
    return stored_bundle(import_and_partition(mlp()[1], None)).manifest


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"x": WITH_NAN}, r"sample 1: input 'x' has a NaN at \[0, 0, 5\]"),
        ({"y": GOOD}, "sample 1: there is no input 'y'; the model's inputs are: 'x'"),
        ({}, "sample 1: input 'x' is missing"),
        ({"x": GOOD[:1]}, r"sample 1: input 'x' has shape \[1, 16, 64\], expected \[2, 16, 64\]"),
        ({"x": GOOD[:0]}, r"sample 1: input 'x' has shape \[0, 16, 64\]"),
        ({"x": GOOD.astype("float64")}, "sample 1: input 'x' is float64, expected float32"),
        (GOOD, "sample 1: expected a dict of arrays, not ndarray"),
    ],
)
def test_a_bad_sample_is_named(second, message, manifest):
    with pytest.raises(InputError, match=message):
        read_samples([{"x": GOOD}, second], manifest)


def test_compiling_refuses_bad_and_empty_samples():
    for samples, message in (([], "there are no samples"), ([{"x": WITH_NAN}], "sample 0: ")):
        with pytest.raises(InputError, match=message):
            partitioned(mlp()[1], quantize="int8", samples=iter(samples))


def test_an_npz_file_holds_one_sample_a_stack_or_a_long_batch(manifest, tmp_path):
    path = tmp_path / "samples.npz"
    for array, count in ((GOOD, 1), (np.stack([GOOD] * 3), 3), (np.concatenate([GOOD] * 4), 4)):
        np.savez(path, x=array)
        samples = read_samples(path, manifest)
        assert len(samples) == count
        np.testing.assert_array_equal(samples[-1]["x"], GOOD)
    for arrays, message in (
        ({"x": np.stack([GOOD, GOOD, WITH_NAN])}, "sample 2 of .*samples.npz: input 'x' has a NaN"),
        ({"x": np.stack([GOOD])[:0]}, "there are no samples in .*samples.npz"),
        ({}, "there are no samples in"),
    ):
        np.savez(path, **arrays)
        with pytest.raises(InputError, match=message):
            read_samples(path, manifest)


def test_imported_pairs_around_a_convolution_give_its_float_values(executor):
    net = Net(x=random(1, 16, 8, 8, dtype="int8").astype("float32") / 4)
    step, zero = np.float32(0.25), np.int8(0)
    data = net.DequantizeLinear("dq", net.QuantizeLinear("q", "x", step, zero), step, zero)
    kernel = net.DequantizeLinear("kernel", random(16, 16, 3, 3, dtype="int8"), step, zero)
    model = net.model(net.Conv("conv", data, kernel))
    loaded, report = compile_and_load(model, tvm_trt.Options(), executor)
    assert not report.fallbacks
    assert worst_error(model, loaded, net.inputs) < 3e-3
