from tvm.relay import nn

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.oracles import against_fixed_sizes
from tests.support.pools import IMAGE, pool_cases
from tests.support.relay import check

CASES = [
    *pool_cases(nn),
    Case(
        "global",
        lambda x: [
            function(x, layout)
            for function in (nn.global_avg_pool2d, nn.global_max_pool2d)
            for layout in ("NCHW", "NHWC")
        ],
        [Dynamic(("n", 3, 7, 6), IMAGE, random(1, 3, 7, 6))],
    ),
    Case(
        "window_beyond_the_padding",
        lambda x: nn.avg_pool1d(x, 1, 2, ceil_mode=True, count_include_pad=True),
        [random(1, 1, 4)],
        stays={"nn.avg_pool1d": "divides by zero"},
    ),
    Case(
        "adaptive_max",
        lambda line, image, volume: [
            nn.adaptive_max_pool1d(line, (3,)),
            nn.adaptive_max_pool2d(image, (3, 4)),
            nn.adaptive_max_pool3d(volume, (1, 2, 5)),
        ],
        [random(2, 3, 8), IMAGE, random(1, 2, 3, 4, 5)],
    ),
]


@over(against_fixed_sizes(CASES))
def test_pooling(case, executor):
    check(case, executor)
