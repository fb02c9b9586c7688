"""Kernels that TVM's own ONNX frontend emits are offloaded, and those that only look so are not."""

import numpy as np
import onnx
import pytest
import tvm
import tvm_ffi
from tvm import relax, te, tirx, topi
from tvm.relax.frontend.onnx import from_onnx

import tvm_trt
from tests.support.checks import check_model
from tests.support.data import random
from tests.support.onnx import Case, build, feed, oracle, over
from tests.support.relax import plain_tvm
from tvm_trt.relax.interface import named_span
from tvm_trt.relax.raising import raise_kernels

INF, NAN = float("inf"), float("nan")
IMAGES = ({"n": 1, "h": 8, "w": 12}, {"n": 2, "h": 13, "w": 9})
ROWS = ({"n": 3}, {"n": 5})


def imported(case):
    model = build(case)
    session, feeds = oracle(model), [feed(model, run) for run in case.runs]
    runs = [(list(arrays.values()), session.run(None, arrays)) for arrays in feeds]
    return from_onnx(onnx.shape_inference.infer_shapes(model)), runs


def check(case, executor, options=None):
    mod, runs = imported(case)
    assert "call_tir" in ops_of(mod)
    assert relax.analysis.check_well_formed(raise_kernels(mod))
    check_model(mod, runs, executor, stays=case.stays, partitions=case.partitions, options=options)


def ops_of(mod):
    calls = []
    tvm_ffi.structural_walk(mod["main"], (relax.Call, calls.append))
    return [call.op.name.removeprefix("relax.") for call in calls if isinstance(call.op, tvm.ir.Op)]


def mobilenet(opset, shape, runs=({},)):
    """A stem and two inverted residuals, padded as exporters from Keras do it."""
    is_old = opset < 11
    relu6 = "Clip<min=0.0, max=6.0>({})" if is_old else "Clip({}, #0.0, #6.0)"
    widths = "0, 0, 0, 0, 0, 0, 1, 1"
    pad = f"Pad<pads=[{widths}]>({{}})" if is_old else f"Pad({{}}, {{{{{widths}}}}})"
    body = f"""
        a = {pad.format("x")}  b = Conv<strides=[2, 2]>(a, w4x3x3x3)
        c = BatchNormalization(b, w4, w4b, w4c, variance)  d = {relu6.format("c")}
        e = Conv(d, w8x4x1x1)  f = {relu6.format("e")}  g = {pad.format("f")}
        h = Conv<group=8, strides=[2, 2]>(g, w8x1x3x3)  i = {relu6.format("h")}
        j = Conv(i, w4x8x1x1)  k = Conv(j, w8x4x1x1b)  l = {relu6.format("k")}
        m = Conv<group=8, pads=[1, 1, 1, 1]>(l, w8x1x3x3b)  o = {relu6.format("m")}
        p = Conv(o, w4x8x1x1b)  q = Add(j, p)
        r = GlobalAveragePool(q)  s = Flatten(r)  y = Gemm(s, w4x5, w5)
    """
    constants = {"variance": np.full(4, 2, "float32")}
    return Case("mobilenet", f"float[{shape}] x", body, opset, constants=constants, runs=runs)


@pytest.mark.parametrize("opset", [9, 19])
@pytest.mark.parametrize(("shape", "runs"), [("1, 3, 12, 8", ({},)), ("n, 3, h, w", IMAGES)])
def test_mobilenet_is_one_partition(opset, shape, runs, executor):
    dims = {"n": (1, 1, 2), "h": (8, 8, 16), "w": (8, 8, 16)} if runs == IMAGES else {}
    check(mobilenet(opset, shape, runs), executor, tvm_trt.Options(dims=dims))


def test_sizes_that_options_fix_leave_the_kernels_dynamic(executor):
    case = mobilenet(19, "n, 3, h, w", IMAGES[1:])
    check(case, executor, tvm_trt.Options(dims=IMAGES[1]))


CASES = [
    Case(
        "pads",
        "float[n, 4, 5] x",
        """
        y0 = Pad(x, {1, 0, 2, 0, 3, 1}, #-1.5)
        y1 = Pad(x, {0, -1, 2, 0, 1, -2})
        y2 = Pad<mode="reflect">(x, {2, 0, 4, 1, 3, 0})
        y3 = Pad<mode="edge">(x, {2, 0, 7, 1, 3, 0})
        y4 = Pad<mode="wrap">(x, {1, 0, 3, 2, 3, 1})
        y5 = Pad(x, {1, 2}, #2.0, {-1})
        y6 = Pad(x, {0, 0, 0, 0, 0, 0})
        """,
        runs=ROWS,
    ),
    Case(
        "same_padding",
        "float[1, 2, 6, 5] x",
        'y = Conv<auto_pad="SAME_LOWER", strides=[2, 2]>(x, w3x2x3x3)',
    ),
    Case(
        "clips",
        "float[n, 4] x, float low, int64[3] k",
        """
        y0 = Clip(x, low)  y1 = Clip(x, , low)  y2 = Clip(x, nan, #0.5)
        y3 = Clip(x, #1.0, #-1.0)  y4 = Clip(k, #-1, #2)
        """,
        constants={"nan": np.asarray(NAN, "float32")},
        runs=[{"n": 3, "low": 0.25}, {"n": 1, "low": -INF}],
    ),
    Case("open_clips", "float[3, 4] x", "y0 = Clip<min=0.1>(x)  y1 = Clip<max=0.1>(x)", opset=9),
    Case(
        "moves",
        "float[n, 1, 4] x",
        "y0 = Tile(x, {2, 3, 1})  y1 = CumSum<reverse=1>(x, #2)  y2 = CumSum<reverse=1>(x, #0)",
        runs=ROWS,
    ),
    Case(
        "einsums",
        "float[n, 2, 3, 3] x, float[1, 2, 3, 4] z",
        """
        y0 = Einsum<equation="bhqd,bhkd->bhqk">(x, x)
        y1 = Einsum<equation="...ij,...jk->...ik">(x, z)
        y2 = Einsum<equation="bhii->hb">(x)
        y3 = Einsum<equation="bhij,jk,k->ib">(x, w3x5, w5)
        """,
        runs=ROWS,
    ),
    Case(
        "nearest_in_1d",
        "float[n, 2, 5] x",
        """
        y0 = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(
            x, , {1.0, 1.0, 3.0})
        y1 = Resize(x, , {1.0, 1.0, 1.6})
        """,
        runs=ROWS,
    ),
    Case(
        "linear_in_1d",
        "float[1, 2, 5] x",
        'a = Tanh(x)  y = Resize<mode="linear">(a, , {1.0, 1.0, 2.0})',
        stays={"call_tir": "opaque"},
        partitions=1,
    ),
]


@over(CASES)
def test_kernels_of_the_frontend(case, executor):
    check(case, executor, tvm_trt.Options(dims={"n": (1, 3, 5)} if "[n" in case.inputs else {}))


def program(data, *calls, span=None):
    """Returns the result of each call: a function of TE tensors, and its other arguments."""
    x = relax.Var("x", relax.TensorType(data.shape, data.dtype.name))
    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        results = []
        for function, *args in calls:
            call = builder.call_te(function, x, *args, primfunc_name_hint="pad")
            call = relax.Call(call.op, call.args, call.attrs, call.ty_args, span)
            results.append(builder.emit(call))
        builder.emit_func_output(results)
    return builder.get()


def assert_same_values(mod, other, data):
    for actual, expected in zip(plain_tvm(other)(data), plain_tvm(mod)(data), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int32"])
def test_raised_ops_give_the_same_values_in_tvm(dtype):
    data = random(1, 4, 5, dtype=dtype)
    is_float = data.dtype.kind == "f"
    data[0, 0, :3] = (NAN, INF, -INF) if is_float else 0
    before, after = [0, -1, 4], [0, 3, -2]
    nearest = (
        topi.image.resize1d,
        [0.0, 0.0],
        [7],
        "NCW",
        "nearest_neighbor",
        "half_pixel",
        "ceil",
    )
    mod = program(
        data,
        (topi.nn.pad, before, after, NAN if is_float else -7),
        (topi.nn.mirror_pad, before, after, "REFLECT"),
        (topi.nn.replicate_pad, before, after),
        (topi.nn.circular_pad, before, after),
        (topi.maximum, 0.1),
        (topi.minimum, INF),
        *[nearest] * (dtype == "float16"),
    )
    raised = raise_kernels(mod)
    assert len(raised.functions) == 1
    assert_same_values(mod, raised, data)


def padding(shift=1, first=1, end=5, fill=0.0, scale=1):
    """With these defaults it is TOPI's padding of a vector of 4 by 1 and 2."""

    def element(x, i):
        return tirx.if_then_else(tirx.all(i >= first, i < end), x[i - shift] * scale, fill)

    return (lambda x: te.compute([7], lambda i: element(x, i)),)


def test_a_kernel_is_raised_to_what_it_computes():
    data = random(4)
    mod = program(data, padding(), padding(fill=1e-12), padding(2, 2, 6), (topi.flip, 0))
    raised = raise_kernels(mod)
    assert ops_of(raised) == ["nn.pad", "nn.pad", "nn.pad", "flip"]
    assert_same_values(mod, raised, data)


LOOK_ALIKES = {
    "another end": padding(end=4),
    "another start": padding(first=2),
    "another index": padding(shift=0, end=4),
    "scaled": padding(scale=2),
    "symmetric": (topi.nn.mirror_pad, [1], [1], "SYMMETRIC"),
    "out of bounds": (topi.nn.mirror_pad, [4], [0], "REFLECT"),
    "bound of NaN": (topi.maximum, NAN),
    "flipped maximum": (lambda x: te.compute([4], lambda i: te.max(x[3 - i], 0.0)),),
    "repeat": (topi.repeat, 2, 0),
    "largest": (topi.max,),
    "new axis": (topi.reshape, [2, 2]),
    "two stages": (lambda x: topi.nn.pad(topi.exp(x), [1], [1]),),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_stays(name):
    mod = program(random(4), LOOK_ALIKES[name])
    assert raise_kernels(mod) is mod


def test_a_fill_that_no_double_holds_stays():
    mod = program(random(4, dtype="int64"), (topi.nn.pad, [1], [1], 2**60 + 1))
    assert raise_kernels(mod) is mod


def test_the_name_survives_and_the_module_is_unchanged():
    mod = program(random(4), padding(), span=named_span("stem/pad"))
    text = mod.script()
    report = tvm_trt.partition_report(
        tvm_trt.partition_for_tensorrt(mod, options=tvm_trt.Options(keep_in_tvm=["stem/pad"]))
    )
    assert [fallback.op for fallback in report.fallbacks] == ["nn.pad"]
    assert "stem/pad" in str(report)
    assert mod.script() == text


@pytest.mark.parametrize("claim", ["Codegen", "Composite", "Primitive"])
def test_a_claimed_function_keeps_its_kernel(claim):
    mod = program(random(4), padding())
    claimed = relax.utils.copy_with_new_vars(mod["main"]).without_attr("global_symbol")
    mod["claimed"] = claimed.with_attr(claim, 1 if claim == "Primitive" else "other")
    raised = raise_kernels(mod)
    assert ops_of(raised) == ["nn.pad"]
    assert raised["claimed"].same_as(mod["claimed"])
    assert raised["pad"].same_as(mod["pad"])


def test_kernels_in_a_branch_and_in_a_cast_are_raised():
    x, flag = relax.Var("x", relax.TensorType([4], "float32")), relax.const(True)
    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        cast = builder.match_cast(builder.call_te(topi.flip, x, 0), x.ty)
        builder.emit_func_output(relax.If(flag, builder.call_te(topi.maximum, cast, 0.0), x))
    mod = builder.get()
    raised = raise_kernels(mod)
    assert ops_of(raised) == ["flip", "maximum"]
    assert_same_values(mod, raised, random(4))
