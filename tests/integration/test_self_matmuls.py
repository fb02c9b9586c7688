"""TensorRT-RTX gets these wrong in 16 bits, unless the runtime guards them."""

import hashlib

import pytest

import tvm_trt
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.precision import LOW_TYPES, Net, compile_and_load, original_outputs, partitioned
from tvm_trt_runtime.format.serialize import subgraph_to_json
from tvm_trt_runtime.tensorrt.plan_source import fingerprint

# The shape, the operand that is transposed, and whether the rows are dynamic.
FORMS = [
    ((4, 4), "neither", False),
    ((64, 64), "neither", False),
    ((64, 64), "left", False),
    ((128, 64), "right", False),
    ((1, 64), "right", False),
    ((1, 64), "left", False),
    ((64, 64), "left", True),
    ((128, 64), "right", True),
]


def check(shape, transposed, is_dynamic, executor, **options):
    net = Net(x=random(*shape))
    x = net.Tanh("tanh", "x")
    sides = [net.Transpose("t", x) if side == transposed else x for side in ("left", "right")]
    model = net.model(net.MatMul("square", *sides))
    if is_dynamic:
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
        model.graph.output[0].type.tensor_type.ClearField("shape")
        del model.graph.value_info[:]
    loaded, _ = compile_and_load(model, tvm_trt.Options(**options), executor)
    (expected,) = original_outputs(model, net.inputs)
    # On the GPU, the later calls have kernels for their very sizes.
    for _ in range(12):
        (actual,) = loaded.run(net.inputs).values()
        assert_close(actual, expected, TOLERANCE[LOW_TYPES[options["precision"]]])


@pytest.mark.parametrize("form", [FORMS[1], *FORMS[-2:]], ids=str)
def test_the_guard_builds(form):
    check(*form, "reference", precision="fp16")


@pytest.mark.gpu
@pytest.mark.parametrize("wide", [True, False])
@pytest.mark.parametrize("precision", LOW_TYPES)
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_a_product_of_a_tensor_with_itself(form, precision, wide):
    check(*form, "tensorrt", precision=precision, fp32_accumulation=wide)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_of_the_engines_in_old_libraries_only_the_wrong_ones_do_not_fit(precision):
    net = Net(x=random(4, 4))
    (subgraph,), _ = partitioned(net.model(net.MatMul("square", "x", "x")), precision=precision)
    old = hashlib.sha256(subgraph_to_json(subgraph).encode()).hexdigest()
    assert (fingerprint(subgraph) == old) == (precision == "fp32")
