import numpy as np
from tvm import relay
from tvm.relay import image, nn
from tvm.relay.op.dyn.image import _make as dyn_image
from tvm.relay.op.dyn.nn import _make as dyn_nn

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.oracles import against_fixed_sizes
from tests.support.relay import check, const
from tests.support.resizes import COMMON, NEAREST, grid_cases, resize_cases

IMAGE = random(2, 3, 4, 6)
VOLUME = random(1, 2, 3, 4, 2)
BOXES = np.array([[0.1, 0.2, 0.8, 0.9], [-0.2, 0.45, 0.8, 1.3], [0.9, 0.85, 0.2, 0.1]], "float32")


def resize(x, size, method, coordinates, rounding="", **details):
    function = getattr(image, f"resize{len(size)}d")
    return function(
        x,
        size,
        method=method,
        coordinate_transformation_mode=coordinates,
        rounding_method=rounding,
        **details,
    )


def with_constant_arguments(x, volume):
    """Relay's own functions turn these into the static ops."""
    size, region = const([5, 3], "int64"), const([0, 0, 0, 0], "float32")
    scales = [const(scale, "float32") for scale in (2, 1.5, 3)]
    return [
        dyn_image.resize2d(x, size, region, "NCHW", "linear", "half_pixel", "", -0.5, 0, 0.0, None),
        dyn_nn.upsampling(x, *scales[:2], "NCHW", NEAREST, False),
        dyn_nn.upsampling3d(volume, *scales, "NCDHW", "trilinear", "half_pixel"),
    ]


CASES = [
    *resize_cases(resize),
    Case("lines", lambda x: [resize(x, (7,), *mode) for mode in COMMON], [random(2, 3, 4)]),
    Case(
        "dynamic_batch",
        lambda x: [resize(x, (5, 4), *mode) for mode in COMMON],
        [Dynamic(("n", 3, 4, 6), IMAGE, random(1, 3, 4, 6))],
    ),
    Case(
        "upsampling",
        lambda x, volume: [
            nn.upsampling(x, 2, 3),
            nn.upsampling(x, 1.5, 0.75, "NHWC", "bilinear", align_corners=True),
            nn.upsampling(x, 2, 2, method="bicubic"),
            nn.upsampling3d(volume, 2, 1.5, 2),
            nn.upsampling3d(volume, 2, 2, 1, method="trilinear"),
        ],
        [IMAGE, VOLUME],
    ),
    Case(
        "upsampling_dynamic",
        lambda x: nn.upsampling(x, 2, 3),
        [Dynamic(("n", 3, "h", "w"), IMAGE, random(1, 3, 2, 5))],
        expected=lambda x: x.repeat(2, 2).repeat(3, 3),
    ),
    Case("constant_arguments", with_constant_arguments, [IMAGE, VOLUME]),
    Case(
        "size_from_shape",
        lambda x: image.resize2d(
            x,
            relay.take(relay.shape_of(x, "int64"), const([2, 3])) * const(2, "int64"),
            method=NEAREST,
            coordinate_transformation_mode="asymmetric",
        ),
        [Dynamic(("n", 3, "h", "w"), IMAGE, random(1, 3, 2, 5))],
        expected=lambda x: x.repeat(2, 2).repeat(2, 3),
    ),
    Case(
        "run_time_size",
        lambda x, size: image.resize2d(x, size),
        [IMAGE, np.array([3, 5], "int64")],
        stays={"dyn.image.resize2d": "known only at run time"},
    ),
    *grid_cases(image.grid_sample),
    Case("affine_grid", lambda x: image.affine_grid(x, (3, 4)), [random(2, 2, 3)]),
    Case(
        "crop_and_resize",
        lambda *operands: [
            image.crop_and_resize(*operands, (3, 4), layout, method, 7.0)
            for layout, method in [("NCHW", "bilinear"), ("NHWC", NEAREST)]
        ],
        [IMAGE, BOXES, np.array([1, 0, 1], "int32")],
    ),
]


@over(against_fixed_sizes(CASES))
def test_image(case, executor):
    check(case, executor)
