from tvm.relay import nn

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.relay import check, const

IMAGE = random(2, 4, 3, 6)


def vectors(count, size):
    return [random(size, low=0.5, high=2, seed=seed) for seed in range(count)]


def norms(x, axis, **flags):
    weights = [const(vector) for vector in vectors(4, IMAGE.shape[axis])]
    return [
        nn.batch_norm(x, *weights, axis, **flags)[0],
        nn.layer_norm(x, *weights[:2], axis, 0.1, **flags),
        nn.instance_norm(x, *weights[:2], axis, **flags),
        nn.group_norm(x, *weights[:2], 2, axis, **flags),
    ]


def with_statistics(x, gamma, beta, mean, variance):
    return [(x - mean) / (variance + 1e-5) ** 0.5 * gamma + beta, mean, variance]


CASES = [
    Case("channels_first", lambda x: norms(x, 1), [IMAGE]),
    Case("channels_last", lambda x: norms(x, -1), [IMAGE]),
    Case("no_scale", lambda x: norms(x, 3, scale=False), [IMAGE]),
    Case("no_center", lambda x: norms(x, 3, center=False), [IMAGE]),
    Case(
        "dynamic",
        lambda x: norms(x, 3)[:3],
        [Dynamic(("n", 4, "h", 6), IMAGE, random(1, 4, 5, 6))],
    ),
    Case(
        "all_results",
        lambda *operands: nn.batch_norm(*operands).astuple(),
        [random(3, 5), *vectors(4, 5)],
        expected=with_statistics,
    ),
    Case(
        "l2_normalize",
        lambda x: [nn.l2_normalize(x, 3.0, [1]), nn.l2_normalize(x, 1e-6, [-1, 2])],
        [IMAGE],
    ),
    Case(
        "lrn",
        lambda x: [nn.lrn(x, 3, 1, 1.5, 0.4, 0.75), nn.lrn(x, 5, 3, 2.0, 0.9, 0.5)],
        [IMAGE],
    ),
]


@over(CASES)
def test_normalization(case, executor):
    check(case, executor)
