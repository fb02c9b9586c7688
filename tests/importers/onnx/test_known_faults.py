"""A model for each kind of fault that TensorRT back ends are known for."""

import numpy as np

from tests.support.data import random
from tests.support.onnx import Case, check, over

IMAGE, MATRIX = "float[1,2,6,7] x", "float[3,8] x"
CONV = "c = Conv<pads=[1,1,1,1]>(x, w2x2x3x3)"
PRODUCT = "p = MatMul(x, w8x8)"
UNIQUE, NONZERO = {"unique": ""}, {"nonzero": ""}

CASES = [
    Case(
        "pad_values",
        f"{IMAGE}, float fill",
        f"{CONV} y = Pad(c, {{0,1,2,0,0,0,1,3}}, fill)",
    ),
    Case(
        "pad_constant_only",
        f"{IMAGE}, float[1,2,3,3,4] volume",
        f"""{CONV} y = Pad(c, {{0,0,1,1,0,0,1,1}}, #-1.0e30)
        y2 = MaxPool<kernel_shape=[2,2]>(y)
        y3 = Pad(volume, {{0,0,1,0,2,0,1,0,1,1}}, #-1.0)""",
    ),
    Case(
        "where_mask_rank",
        "float[1,3,6] x, bool[1,1,1,6] high, bool[6] low",
        "y = Where(high, x, #-9.0) y2 = Where(low, #0.5, x)",
    ),
    Case(
        "input_cast_to_output",
        MATRIX,
        "y = MatMul(x, w8x8) y2 = Cast<to=10>(x) y3 = Cast<to=6>(x)",
    ),
    Case(
        "mixed_dtypes_shared_weight",
        "float16[3,4] half, int32[4] counts",
        """a = Cast<to=1>(half) b = Cast<to=1>(counts) c = MatMul(a, w4x4) y = Mul(c, b)
        y2 = Unique(w4x4)""",
        stays=UNIQUE,
    ),
    Case(
        "unique_all_outputs",
        MATRIX,
        """r = Round(x) y, y2, y3, y4 = Unique(r) y5, y6, y7, y8 = Unique<sorted=0>(r)
        s = Sign(r) y9, ya, yb, yc = Unique<axis=1>(s)""",
        stays=UNIQUE,
    ),
    Case(
        "pad_negative_crops",
        IMAGE,
        f"""{CONV} y = Pad(c, {{0,0,-1,2,0,-1,1,-3}}, #2.0)
        y2 = Pad<mode="reflect">(c, {{0,0,-2,1,0,0,2,-1}})""",
    ),
    Case(
        "pad_reflect_and_edge",
        IMAGE,
        f"""{CONV} y = Pad<mode="reflect">(c, {{0,0,2,1,0,0,1,3}})
        y2 = Pad<mode="edge">(c, {{0,1,0,9,0,0,2,1}})
        y3 = Pad<mode="wrap">(c, {{2,1}}, , {{-1}})""",
    ),
    Case(
        "avgpool_count_include_pad",
        "float[1,2,8,6] x",
        "\n".join(
            f"y{count}{ceil} = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], "
            f"count_include_pad={count}, ceil_mode={ceil}>(x)"
            for count in (0, 1)
            for ceil in (0, 1)
        ),
    ),
    Case(
        "asymmetric_padding",
        IMAGE,
        """y = Conv<pads=[0,2,1,0]>(x, w2x2x3x3)
        y2 = Conv<auto_pad="SAME_LOWER", strides=[2,2]>(x, w2x2x3x3)
        y3 = AveragePool<kernel_shape=[3,3], pads=[0,1,2,0]>(x)
        y4 = AveragePool<kernel_shape=[2,2], auto_pad="SAME_UPPER", count_include_pad=1>(x)""",
    ),
    Case("maxpool_dilated", IMAGE, "y = MaxPool<kernel_shape=[2,2], dilations=[2,3]>(x)"),
    Case(
        "deconv_output_padding",
        "float[1,2,3,4] x",
        """y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w2x3x3x3)
        y2 = ConvTranspose<strides=[3,3], output_padding=[2,1]>(x, w2x3x3x3, w3)""",
    ),
    Case(
        "resize_linear_coordinate_modes",
        IMAGE,
        "\n".join(
            f'y_{mode} = Resize<mode="linear", coordinate_transformation_mode="{mode}">'
            "(x, , , {1,2,9,4})"
            for mode in ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
        ),
    ),
    Case(
        "resize_fractional_scales",
        IMAGE,
        "\n".join(
            f'y_{mode} = Resize<mode="{mode}">(x, , {{1.0, 1.0, 1.7, 0.6}})'
            for mode in ("nearest", "linear", "cubic")
        ),
    ),
    Case(
        "slice_negative_step",
        IMAGE,
        f"""{CONV} y = Slice(c, {{-1}}, {{-9223372036854775808}}, {{3}}, {{-1}})
        y2 = Slice(c, {{9, 5}}, {{0, -8}}, {{2, 3}}, {{-2, -3}})""",
    ),
    Case(
        "slice_negative_bounds_and_axes",
        IMAGE,
        f"{CONV} y = Slice(c, {{-5, -99}}, {{-1, 99}}, {{-1, 1}})",
    ),
    Case(
        "gather_negative_indices",
        f"{MATRIX}, int64[2,2] indices",
        "y = Gather<axis=1>(x, indices) y2 = Gather(x, {-1, 0})",
        runs=[{"indices": [[-8, -1], [0, 7]]}],
    ),
    Case(
        "split_uneven",
        MATRIX,
        f"{PRODUCT} y, y2, y3 = Split<axis=1, num_outputs=3>(p) y4, y5 = Split(p, {{1, 2}})",
    ),
    Case(
        "topk_above_limit",
        "float[4096] x",
        "n = Neg(x) y, y2 = TopK(n, {3900})",
        stays={"topk": "3840"},
    ),
    Case(
        "integer_division_signs",
        "int32[6] a, int32[6] b",
        "y = Div(a, b) y2 = Mod(a, b) y3 = Mod<fmod=1>(a, b)",
        runs=[{"a": [7, -7, 7, -7, 6, -6], "b": [2, 2, -2, -2, -3, 3]}],
    ),
    Case(
        "int64_inputs_and_outputs",
        "int64[4] ids",
        "y = Gather(w9x4, ids) big = Mul(ids, #4294967311) y2 = Add(big, #9007199254740993)",
        runs=[{"ids": [3, 8, 1, 5]}],
    ),
    Case(
        "bool_logic_and_count",
        f"{MATRIX}, bool[3,8] mask",
        """a = Greater(x, #0.0) b = Not(mask) y = Or(a, b) y2 = Xor(a, mask)
        c = Cast<to=7>(y) y3 = ReduceSum(c, {1})""",
    ),
    Case(
        "broadcast_both_operands",
        f"{MATRIX}, float[2,4,1,8] other",
        "y = Sub(x, other) y2 = Div(other, w3x1)",
    ),
    Case(
        "matmul_vectors_and_ranks",
        "float[2,4,4] x, float[4] v",
        "y = MatMul(x, v) y2 = MatMul(v, x) y3 = MatMul(v, v) y4 = MatMul(w3x4, x)",
    ),
    Case(
        "scalar_inputs_and_outputs",
        f"{MATRIX}, float gain, bool flag",
        "a = Mul(x, gain) y = ReduceSum<keepdims=0>(a) y2 = Where(flag, y, gain)",
    ),
    Case(
        "concat_empty_operand",
        f"{MATRIX}, float[0,8] nothing",
        "c = Concat<axis=0>(nothing, x, nothing) y = MatMul(c, w8x8)",
    ),
    Case(
        "nonzero_then_matmul_may_be_empty",
        "float[n] scores, float[n,8] x",
        """keep = Greater(scores, #0.0) found = NonZero(keep) rows = Reshape(found, {-1})
        kept = Gather(x, rows) y = MatMul(kept, w8x4)""",
        runs=[{"n": 3, "scores": [1, -1, 2]}, {"n": 2, "scores": [-1, -2]}, {"n": 9}],
        stays=NONZERO,
    ),
    Case(
        "output_is_input",
        IMAGE,
        f"{CONV} same = Identity(x) shaped = Reshape(x, {{1,2,6,7}})",
        outputs=["c", "x", "same", "shaped"],
    ),
    Case(
        "output_is_constant",
        MATRIX,
        f"{PRODUCT} twice = Mul(w8x8, #2.0) size = Size(x)",
        outputs=["p", "w8x8", "twice", "size"],
    ),
    Case(
        "output_also_used_inside",
        IMAGE,
        "y = Conv(x, w2x2x3x3) s = Sigmoid(y) m = Mul(y, s) y2 = Add(m, y)",
    ),
    Case(
        "unused_and_shape_only_inputs",
        f"float[3,8] unused, float[4,6] template, {MATRIX}",
        f"{PRODUCT} s = Shape(template) y = Reshape(p, s)",
    ),
    Case("same_operand_twice", "float[4,4] x", "p = MatMul(x, x) y = Concat<axis=0>(p, p)"),
    Case(
        "partition_diamond",
        "float[2,4096] x",
        """n = Neg(x) a, b = Split<num_outputs=2>(n) top, at = TopK(a, {4096})
        c = Concat<axis=0>(top, b) y = Mul(c, n)""",
        stays={"topk": "3840"},
        partitions=2,
    ),
    Case(
        "weight_shared_across_partitions",
        "float[64,64] x",
        """p = Mul(x, w64x64) flat = Reshape(p, {-1}) top, at = TopK(flat, {4096})
        q = Reshape(top, {64, 64}) t = Transpose(w64x64) y = MatMul(q, t) y2 = Unique(w64x64)""",
        stays={"topk": "3840", **UNIQUE},
        partitions=2,
    ),
    Case(
        "dynamic_batch",
        "float[n,2,4,4] x",
        f"{CONV} r = Relu(c) flat = Reshape(r, {{0, -1}}) y = MatMul(flat, w32x4)",
        runs=[{"n": n} for n in (2, 5, 1)],
    ),
    Case(
        "dynamic_height_and_width",
        "float[1,2,h,w] x",
        "y = Conv<strides=[2,2]>(x, w2x2x3x3) y2 = GlobalAveragePool(y)",
        runs=[{"h": 5, "w": 8}, {"h": 9, "w": 4}, {"h": 6, "w": 6}],
    ),
    # The two float32 models stay in float32 here. test_autocast.py runs such forms in fp16.
    Case(
        "fp16_layernorm_decomposed",
        "float[4,8] x",
        """big = Mul(x, #900.0) mean = ReduceMean(big, {-1}) centred = Sub(big, mean)
        squares = Pow(centred, #2.0) variance = ReduceMean(squares, {-1})
        safe = Add(variance, #1.0e-5) deviation = Sqrt(safe) y = Div(centred, deviation)""",
    ),
    Case(
        "fp16_layernorm_native",
        "float16[4,8] x",
        "y = LayerNormalization(x, scale, bias)",
        constants={name: random(8, dtype="float16", seed=name) for name in ("scale", "bias")},
        runs=[{"x": random(4, 8) * 900}],
    ),
    Case(
        "fp16_attention_mask_constant",
        "float[2,4,8] x, bool[2,1,4] keep",
        """t = Transpose<perm=[0,2,1]>(x) scores = MatMul(x, t) k = Cast<to=1>(keep)
        drop = Sub(#1.0, k) mask = Mul(drop, #-3.4e38) masked = Add(scores, mask)
        p = Softmax(masked) y = MatMul(p, x)""",
        runs=[{"keep": np.array([[[1, 1, 0, 1]], [[1, 0, 0, 0]]])}],
    ),
]


@over(CASES)
def test_known_fault(case, executor):
    check(case, executor)
