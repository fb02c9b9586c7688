"""Where the cuts fall, in both front ends."""

import numpy as np
import pytest

import tvm_trt
from tests.support import ir
from tests.support.cases import Case, Dynamic, over
from tests.support.checks import assert_placement
from tests.support.data import random
from tests.support.ir import IN_FLOAT64, cast, const, op, root_in_tvm
from tvm_trt.frontends import stored_bundle
from tvm_trt.lowering.rules import Rule
from tvm_trt_runtime.errors import ModelError
from tvm_trt_runtime.ir import Bounds
from tvm_trt_runtime.ir import primitives as p

X = random(2, 4)
WEIGHT = random(4, 4)
ROWS = Dynamic(("n", 4), random(2, 4), random(5, 4), random(0, 4))
CAST = next(iter(IN_FLOAT64))


def diamond(x):
    top = ir.named(op.tanh(x))
    return op.add(top, root_in_tvm(top))


def branches(x):
    return op.add(*(root_in_tvm(op.exp(root_in_tvm(f(x)))) for f in (op.tanh, op.sigmoid)))


def twice(x):
    y = ir.named(op.tanh(x))
    return [y, x, y, op.exp(y), const(WEIGHT), op.exp(const(WEIGHT))]


def there_and_back(x):
    y = ir.named(op.tanh(x))
    flat = ir.named(op.reshape(y, (1, 8)))
    return [y, op.reshape(flat, (2, 4)), op.reshape(ir.transpose(flat), (2, 4)), flat]


def weights_on_both_sides(x):
    turned = ir.named(ir.transpose(const(WEIGHT)))
    return ir.matmul(root_in_tvm(op.exp(ir.matmul(x, turned))), turned)


def sizes_only(x, y):
    """The second engine needs the batch size, and none of its inputs has it."""
    return op.add(op.zeros_like(x), root_in_tvm(op.exp(y)))


CASES = [
    Case("diamond", diamond, [X], IN_FLOAT64, 2),
    Case("parallel_branches_share_engines", branches, [X], IN_FLOAT64, 3),
    Case("repeated_input_and_constant_outputs", twice, [X]),
    Case(
        "byte_constant_output",
        lambda x: [op.tanh(x), op.reshape(const([1, 200], "uint8"), (2, 1))],
        [X],
    ),
    Case("outputs_with_the_same_bytes", there_and_back, [X]),
    Case("unused_input", lambda x, y: op.tanh(x), [X, random(3)]),
    Case("scalars", lambda x, y: [op.add(x, y), op.exp(x)], [random(), random(3)]),
    Case("same_operand_twice", lambda x: op.multiply(x, x), [X]),
    Case("dynamic_and_empty", op.tanh, [ROWS], expected=np.tanh),
    Case("weights_on_both_sides", weights_on_both_sides, [X], IN_FLOAT64, 2),
    Case(
        "sizes_only",
        sizes_only,
        [ROWS, random(4)],
        IN_FLOAT64,
        2,
        lambda x, y: x * 0 + np.exp(y / 2),
    ),
    Case(
        "two_dynamic_sizes_broadcast",
        op.add,
        [
            Dynamic(("n",), random(3), random(1), random(2)),
            Dynamic(("m",), random(1), random(4), random(2)),
        ],
        expected=np.add,
    ),
    Case(
        "no_arithmetic",
        lambda x: cast(op.reshape(x, (4, 2)), "float16"),
        [X],
        {"reshape": "only reshapes", CAST: "only reshapes"},
        0,
    ),
    Case(
        "a_reshape_joins_the_engine_that_uses_it",
        lambda x, y: op.add(op.reshape(x, (8,)), cast(op.sqrt(y), "float32")),
        [X, np.arange(8.0)],
        IN_FLOAT64,
        1,
    ),
]


@over(CASES)
def test_regions(case, executor):
    ir.check(case, executor)


def test_the_callers_module_is_left_as_it_was():
    mod = ir.module(ir.two_engines("n"))
    before = str(mod)
    tvm_trt.partition_for_tensorrt(mod, options=tvm_trt.Options(shapes={"x0": (3, 8)}))
    tvm_trt.partition_for_tensorrt(mod)
    assert str(mod) == before


def test_parameters_become_weights_under_their_names():
    mod = ir.module(Case("", ir.matmul, [X, WEIGHT]))
    bundle = stored_bundle(tvm_trt.partition_for_tensorrt(mod, {"x1": WEIGHT}))
    assert [spec.name for spec in bundle.manifest.inputs] == ["x0"]
    assert [weight.source for weight in bundle.subgraphs[0].weights()] == ["x1"]
    with pytest.raises(ModelError, match="parameter 'x1' is"):
        tvm_trt.partition_for_tensorrt(mod, {"x1": X})


def test_inner_partitions_derive_their_bounds():
    case = Case("", lambda x: op.tanh(root_in_tvm(ir.concat([x, x], 0))), [ROWS])
    options = tvm_trt.Options(shapes={"x0": ((1, 4), (2, 4), (8, 4))})
    first, second = stored_bundle(
        tvm_trt.partition_for_tensorrt(ir.module(case), options=options)
    ).subgraphs
    assert list(first.bounds.values()) == [Bounds(1, 2, 8)]
    assert list(second.bounds.values()) == [Bounds(2, 4, 16, strict=False)]


def test_a_shape_fixes_an_input():
    options = tvm_trt.Options(shapes={"x0": (3, 4)})
    mod = tvm_trt.partition_for_tensorrt(ir.module(Case("", op.tanh, [ROWS])), options=options)
    assert tvm_trt.partition_report(mod).partitions[0].outputs[0].shape == (3, 4)


def test_the_pass_and_the_report_check_what_they_are_given():
    mod = ir.module(Case("", op.tanh, [X]))
    with pytest.raises(ModelError, match="not partitioned"):
        tvm_trt.partition_report(mod)
    with pytest.raises(ModelError, match="already partitioned"):
        tvm_trt.partition_for_tensorrt(tvm_trt.partition_for_tensorrt(mod))
    with pytest.raises(ModelError, match=r"expected a tvm\.IRModule, not str"):
        tvm_trt.partition_for_tensorrt("model.onnx")


def test_the_builder_sends_a_layer_that_it_refuses_back_to_tvm(monkeypatch, executor):
    def beyond_the_limit(graph, call):
        x = call.tensor(0)
        op = p.TopK(x.shape[1], 1, largest=True)
        return graph.emit_many(op, [x], [(x.dtype, x.shape), ("int32", x.shape)])[0]

    monkeypatch.setitem(ir.RULES.rules, "exp", Rule(beyond_the_limit, ""))
    case = Case("", lambda x: op.tanh(op.exp(op.sigmoid(x))), [random(2, p.MAX_TOP_K + 1)])
    assert_placement(tvm_trt.partition_report(tvm_trt.partition_for_tensorrt(ir.module(case))))

    case.options = tvm_trt.Options(prove_partitions=True)
    case.stays, case.partitions = {"exp": "TensorRT's builder refuses it"}, 2
    ir.check(case, executor)
    mod = tvm_trt.partition_for_tensorrt(ir.module(case), options=case.options)
    assert stored_bundle(mod).manifest.options["prove_partitions"] is True
