"""Cases of resizing and grid sampling that both front ends share."""

from itertools import product

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from tests.support.cases import Case, Dynamic
from tests.support.data import random

NEAREST = "nearest_neighbor"
CROP = "tf_crop_and_resize"
COORDINATES = [
    "half_pixel",
    "pytorch_half_pixel",
    "asymmetric",
    "align_corners",
    "tf_half_pixel_for_nn",
]
ROUNDINGS = ["round", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
COMMON = [(NEAREST, "asymmetric", "floor"), ("linear", "half_pixel"), ("cubic", "align_corners")]

_IMAGE = random(1, 2, 4, 6)
_VOLUME = random(1, 2, 3, 4, 2)


def resize_cases(resize):
    """`resize` takes the data, the size, the method, and the coordinate and rounding modes."""
    crop = {"roi": (0.1, -0.25, 1.3, 0.7), "extrapolation_value": 9.0}
    return [
        Case(
            "nearest",
            lambda x: [
                *(resize(x, (7, 4), NEAREST, mode, "floor") for mode in COORDINATES),
                *(resize(x, (7, 4), NEAREST, "asymmetric", rounding) for rounding in ROUNDINGS),
                resize(x, (7, 11), NEAREST, "align_corners", "round"),
            ],
            [_IMAGE],
        ),
        Case(
            "whole_factors",
            lambda x: [
                resize(x, size, NEAREST, *modes)
                for size in [(8, 24), (12, 42)]
                for modes in [("asymmetric", "floor"), ("half_pixel", "round_prefer_floor")]
            ],
            [_IMAGE],
        ),
        Case(
            "linear",
            lambda x: [
                *(resize(x, (7, 4), "linear", mode) for mode in COORDINATES),
                *(resize(x, (1, 9), "linear", mode) for mode in COORDINATES[:2]),
            ],
            [_IMAGE],
        ),
        Case(
            "cubic",
            lambda x: [
                resize(x, (7, 4), "cubic", "half_pixel", cubic_alpha=-0.6),
                resize(x, (3, 9), "cubic", "asymmetric", cubic_exclude=1),
            ],
            [_IMAGE],
        ),
        Case(
            "cropped",
            lambda x: [resize(x, size, "linear", CROP, **crop) for size in [(5, 4), (2, 3)]],
            [_IMAGE],
        ),
        Case(
            "channels_last",
            lambda x: [resize(x, (4, 8), *mode, layout="NHWC") for mode in COMMON],
            [_IMAGE],
        ),
        Case(
            "other_dtypes",
            lambda *images: [resize(x, (8, 3), *mode) for x in images for mode in COMMON[:2]],
            [random(1, 1, 4, 6, dtype=dtype) for dtype in ("float16", "uint8", "int32")],
        ),
        Case("volumes", lambda x: [resize(x, (6, 4, 4), *mode) for mode in COMMON], [_VOLUME]),
        Case(
            "cropped_volume",
            lambda x: resize(x, (2, 2, 2), NEAREST, CROP, roi=(0.0,) * 3 + (1.0,) * 3),
            [random(1, 1, 4, 4, 4)],
            stays={"image.resize3d": "mixes up the axes"},
        ),
    ]


def _onnxruntime_grid_sample(x, grid, method, _layout, padding, corners):
    attributes = {"mode": method.removeprefix("bi"), "padding_mode": padding}
    node = helper.make_node("GridSample", ["x", "grid"], ["y"], align_corners=corners, **attributes)
    names = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in ("x", "grid", "y")]
    graph = helper.make_graph([node], "grid_sample", names[:2], names[2:])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {"x": x, "grid": np.moveaxis(grid, 1, -1).copy()})[0]


def grid_cases(grid_sample):
    zeros, border = ("zeros", True), ("border", False)
    mirrors = [("reflection", True), ("reflection", False)]

    def case(name, inputs, modes, layout="NCHW", by_tvm=True):
        """TVM takes many seconds to compile some modes, so there the oracle is onnxruntime."""

        def each(function):
            return lambda x, grid: [function(x, grid, mode[0], layout, *mode[1]) for mode in modes]

        expected = None if by_tvm else each(_onnxruntime_grid_sample)
        return Case(f"grid_{name}", each(grid_sample), inputs, expected=expected)

    def grid(*shape):
        return random(*shape, low=-2.5, high=2.5)

    planar = [random(2, 3, 4, 5), grid(2, 2, 3, 6)]
    changing = [
        Dynamic(("n", 3, "h", "w"), planar[0], random(1, 3, 2, 7)),
        Dynamic(("n", 2, 3, 6), planar[1], grid(1, 2, 3, 6)),
    ]
    ties = np.zeros((1, 2, 1, 11), "float32")
    ties[0, 0] = np.arange(-5, 6) / 4
    volume = [_VOLUME, grid(1, 3, 2, 3, 4) / 2]
    methods = ("bilinear", "nearest")
    return [
        case("plane", planar, list(product(methods, [zeros, border]))),
        case("mirrored", planar, list(product(methods, mirrors)), by_tvm=False),
        case("cubic", [planar[0], planar[1] / 2.5], [("bicubic", zeros)], by_tvm=False),
        case("ties", [random(1, 1, 3, 5), ties], [("nearest", zeros)]),
        case("volume", volume, [("bilinear", zeros), ("nearest", border)], "NCDHW", by_tvm=False),
        case("dynamic", changing, list(product(methods, [zeros])), by_tvm=False),
    ]
