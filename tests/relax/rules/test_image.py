from tvm.relax import op

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.oracles import against_fixed_sizes
from tests.support.relax import check
from tests.support.resizes import COMMON, NEAREST, grid_cases, resize_cases

image = op.image
IMAGE = random(1, 2, 4, 6)
IMAGES = Dynamic(("n", 2, "h", "w"), IMAGE, random(2, 2, 7, 3))


def resize(x, size, method, coordinates, rounding="round", **details):
    function = image.resize2d if len(size) == 2 else image.resize3d
    modes = {"coordinate_transformation_mode": coordinates, "rounding_method": rounding}
    return function(x, size, method=method, **modes, **details)


def dynamic(x):
    _, _, height, width = x.ty.shape.values
    return [
        *(resize(x, (height * 2, width * 3), *mode) for mode in COMMON),
        *(resize(x, (5, 4), method, "pytorch_half_pixel") for method in (NEAREST, "linear")),
    ]


CASES = [
    *resize_cases(resize),
    Case("dynamic", dynamic, [IMAGES]),
    *grid_cases(image.grid_sample),
    Case(
        "affine_grid",
        lambda plane, space: [
            image.affine_grid(plane, (3, 4)),
            image.affine_grid(space, (2, 1, 3), align_corners=False),
        ],
        [Dynamic(("n", 2, 3), random(2, 2, 3), random(1, 2, 3)), random(1, 3, 4)],
    ),
]


@over(against_fixed_sizes(CASES))
def test_image(case, executor):
    check(case, executor)
