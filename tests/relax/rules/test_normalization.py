import numpy as np
from tvm.relax import op

from tests.support.cases import Case, Dynamic, over
from tests.support.data import random
from tests.support.relax import check, const

nn = op.nn
IMAGE = random(2, 4, 3, 5)
LARGE_HALVES = random(2, 4, 6, dtype="float16", low=-900, high=900)


def weights(count, *shape, dtype="float32"):
    return [const(random(*shape, dtype=dtype, low=0.5, high=2, seed=seed)) for seed in range(count)]


def norms(x):
    return [
        nn.batch_norm(x, *weights(4, 4), axis=1, training=False)[0],
        nn.layer_norm(x, *weights(2, 5), axes=-1, epsilon=0.1),
        nn.layer_norm(x, *weights(2, 4), axes=1),
        nn.group_norm(x, *weights(2, 4), num_groups=2, channel_axis=1, axes=[2, 3]),
        nn.instance_norm(x, *weights(2, 4), channel_axis=1, axes=[2, 3]),
        nn.rms_norm(x, *weights(1, 5), axes=-1, epsilon=0.1),
    ]


def all_results(result):
    return [result[index] for index in range(3)]


def trained(x, gamma, beta, mean, variance):
    result = (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5) * gamma + beta
    return [result, 0.75 * mean + 0.25 * x.mean(0), 0.75 * variance + 0.25 * x.var(0)]


VECTORS = [random(5, low=0.5, high=2, seed=seed) for seed in range(4)]

CASES = [
    Case("static", norms, [IMAGE]),
    Case("dynamic", norms, [Dynamic(("n", 4, "h", 5), IMAGE, random(1, 4, 7, 5))]),
    Case(
        "other_axes",
        lambda x: [
            nn.layer_norm(x, *weights(2, 3, 5), axes=[2, 3]),
            nn.layer_norm(x, *weights(2, 2, 4, 3, 5), axes=[0, 1, 2, 3]),
            nn.layer_norm(x, *weights(2, 5), axes=-1, center=False, scale=False),
            nn.group_norm(x, *weights(2, 5), num_groups=5, channel_axis=-1, axes=[1, 2]),
            nn.instance_norm(x, *weights(2, 5), channel_axis=3, axes=[1, 2]),
            nn.rms_norm(x, *weights(1, 3, 5), axes=[2, 3]),
            nn.batch_norm(x, *weights(4, 5), 3, center=False, scale=False, training=False)[0],
        ],
        [IMAGE],
    ),
    Case(
        "run_time_parameters",
        lambda x, *vectors: [
            *all_results(nn.batch_norm(x, *vectors, axis=3, training=False)),
            nn.layer_norm(x, *vectors[:2], axes=-1),
        ],
        [IMAGE, *VECTORS],
    ),
    Case(
        "training",
        lambda *operands: all_results(nn.batch_norm(*operands, axis=1, momentum=0.25)),
        [random(6, 5), *VECTORS],
        expected=trained,
    ),
    Case(
        "squares_overflow_half",
        lambda x: [
            nn.layer_norm(x, *weights(2, 6, dtype="float16"), axes=-1),
            nn.rms_norm(x, *weights(1, 6, dtype="float16"), axes=-1),
            nn.group_norm(x, *weights(2, 4, dtype="float16"), 2, channel_axis=1, axes=[2]),
        ],
        [LARGE_HALVES],
    ),
    Case("empty", lambda x: nn.layer_norm(x, *weights(2, 5), axes=-1), [random(0, 5)]),
]


@over(CASES)
def test_normalization(case, executor):
    check(case, executor)
