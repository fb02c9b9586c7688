"""The options that choose what runs where, in both front ends. Values are checked throughout."""

import dataclasses
import json

import onnx
import pytest

import tvm_trt
from tests.support import ir
from tests.support import onnx as onnx_cases
from tests.support.cases import Case, Dynamic, over
from tests.support.checks import assert_placement
from tests.support.data import random
from tests.support.ir import IN_FLOAT64, cast, const, op
from tests.support.machine import FRONTEND, LLVM
from tvm_trt import Options
from tvm_trt.cli import main
from tvm_trt_runtime.errors import OptionsError

X = random(2, 4)
ROWS = Dynamic(("n", 4), X, random(5, 4))
WEIGHT = random(4, 4)
SMALL, NO_PRODUCT = "min_partition_ops", "require_products"


def sigmoid_then_root(x):
    """An op that TensorRT can run, and then three in a dtype that it lacks."""
    return cast(op.sqrt(cast(op.sigmoid(x), "float64")), "float32")


def dense(x):
    return ir.matmul(x, ir.transpose(const(WEIGHT)))


def small_then_large(x):
    """The first region has the sigmoid, and the transpose of the second one's weight."""
    return op.tanh(dense(sigmoid_then_root(x)))


def large_then_small(x):
    return op.tanh(sigmoid_then_root(dense(x)))


def with_a_bypass(x):
    """TVM reads `shared` but not `exp`, and the second region reads both."""
    shared = ir.named(op.tanh(x))
    return dense(op.add(op.add(sigmoid_then_root(shared), shared), op.exp(x)))


def convolution(x):
    bias = const(random(1, 3, 1, 1))
    sizes = {"channels": 3, "kernel_size": (3, 3)} if FRONTEND == "relay" else {}
    return op.nn.relu(op.add(op.nn.conv2d(x, const(random(3, 2, 3, 3)), **sizes), bias))


def case(name, build, data, stays, partitions, **options):
    return Case(name, build, [data], stays, partitions, options=Options(**options))


CASES = [
    case(
        "an_op_is_kept",
        lambda x: op.exp(op.tanh(op.sigmoid(x))),
        ROWS,
        {"tanh": "keep_in_tvm has 'op:t*h'"},
        2,
        keep_in_tvm=["op:t*h"],
    ),
    case(
        "a_composite_does_not_swallow_a_kept_bias",
        convolution,
        random(1, 2, 5, 5),
        {"add": "keep_in_tvm"},
        2,
        keep_in_tvm=["op:add"],
    ),
    case(
        "a_composite_goes_back_whole",
        convolution,
        random(1, 2, 5, 5),
        dict.fromkeys(["nn.conv2d", "add", "nn.relu"], SMALL),
        0,
        min_partition_ops=4,
    ),
    case(
        "work_on_weights_does_not_count_and_stays_with_its_user",
        small_then_large,
        X,
        {**IN_FLOAT64, "sigmoid": SMALL},
        1,
        min_partition_ops=2,
    ),
    case(
        "a_region_without_products_goes_back",
        large_then_small,
        ROWS,
        {**IN_FLOAT64, "tanh": NO_PRODUCT},
        1,
        require_products=True,
    ),
    case("all_is_offloaded", dense, X, {}, 1, require_full_offload=True, require_products=True),
]


@over(CASES)
def test_control(case, executor):
    ir.check(case, executor)


def test_what_tvm_does_not_read_moves_to_the_next_engine(executor):
    stays = {**IN_FLOAT64, "sigmoid": NO_PRODUCT, "tanh": NO_PRODUCT}
    report = ir.check(case("", with_a_bypass, ROWS, stays, 1, require_products=True), executor)
    (partition,) = report.partitions
    assert partition.ops["exp"] == 1
    assert sum(partition.ops.values()) == report.offloaded_ops
    # The input, and from TVM the root and the tanh, which the engine does not compute again.
    assert len(partition.inputs) == 3


MODEL = onnx_cases.Case(
    "named",
    "float[batch, 4] x",
    "a = MatMul(x, w4x4) b = Softplus(a) c = Tanh(b) d = MatMul(c, w4x4b) y = Tanh(d)",
    opset=13,
    runs=[{"batch": 2}],
)
NAMES = ["body/dense", "body/act", "body/tanh", "head/dense", "head/tanh"]


def named_model():
    model = onnx_cases.build(MODEL)
    for node, name in zip(model.graph.node, NAMES, strict=True):
        node.name = name
    return model


def kept_nodes(report):
    return {name for each in report["fallbacks"] for name in each["nodes"]}


@pytest.mark.parametrize("dims", [{}, {"batch": 2}], ids=["dynamic", "fixed"])
@pytest.mark.parametrize(
    ("pattern", "nodes"),
    [
        ("body/tanh", {"body/tanh"}),
        ("head/*", {"head/dense", "head/tanh"}),
        ("op:tanh", {"body/tanh", "head/tanh"}),
        ("op:Softplus", {"body/act"}),
    ],
)
def test_nodes_go_by_the_names_in_the_model(pattern, nodes, dims):
    options = Options(keep_in_tvm=[pattern], dims=dims)
    assert kept_nodes(import_report(options).to_dict()) == nodes


def import_report(options):
    return tvm_trt.partition_report(tvm_trt.compiler.import_and_partition(named_model(), options))


def test_a_pattern_that_matches_nothing_is_an_error():
    with pytest.raises(OptionsError, match=r"'head/tan', which matches no node.*'head/tanh'"):
        import_report(Options(keep_in_tvm=["body/*", "head/tan"]))


def test_full_offload_gives_every_reason_in_one_error():
    mod = ir.module(Case("", large_then_small, [X]))
    options = Options(require_products=True)
    report = tvm_trt.partition_report(tvm_trt.partition_for_tensorrt(mod, options=options))
    assert_placement(report, {**IN_FLOAT64, "tanh": NO_PRODUCT})
    with pytest.raises(OptionsError, match="TVM would run 4 of 7 ops") as caught:
        tvm_trt.compile(mod, dataclasses.replace(options, require_full_offload=True), LLVM)
    assert str(caught.value).splitlines()[1:] == [
        f"  {each.op} ({', '.join(each.nodes)}): {each.reason}" for each in report.fallbacks
    ]


def test_samples_are_measured_on_the_same_partitions(executor):
    """`verify` runs the subgraphs of a low precision inside a float32 build of the model."""
    options = Options(precision="fp16", keep_in_tvm=["body/act"], min_partition_ops=2)
    target = None if executor == "tensorrt" else LLVM
    result = tvm_trt.verify(
        named_model(), options, {"x": X}, executor=executor, target=target, tolerance=1e-6
    )
    assert not result.passed
    assert set(result.divergence.nodes) <= {"body/tanh", "head/dense", "head/tanh"}


@pytest.mark.parametrize(
    ("flags", "nodes"),
    [
        ("--keep-in-tvm head/tanh --keep-in-tvm body/dense", {"head/tanh", "body/dense"}),
        ("--keep-in-tvm head/dense --min-partition-ops 2", {"head/dense", "head/tanh"}),
        ("--keep-in-tvm body/dense --keep-in-tvm head/dense --require-products", set(NAMES)),
        ("--require-full-offload --workspace-bytes 4096", set()),
    ],
)
def test_flags(flags, nodes, tmp_path, capsys):
    onnx.save(named_model(), path := str(tmp_path / "model.onnx"))
    assert main(["inspect", path, "--json", *flags.split()]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert kept_nodes(printed) == nodes
    assert printed["options"]["workspace_bytes"] == (None if nodes else 4096)


def test_full_offload_fails_the_command(tmp_path, capsys):
    onnx.save(named_model(), path := str(tmp_path / "model.onnx"))
    flags = ["--require-full-offload", "--min-partition-ops", "99", "--target", LLVM]
    assert main(["compile", path, "-o", str(tmp_path / "model.so"), *flags]) == 1
    message = capsys.readouterr().err
    assert all(name in message for name in NAMES)
    assert not (tmp_path / "model.so").exists()
