"""ONNX's NonMaxSuppression gives onnxruntime's rows exactly, in both forms of its kernel."""

import numpy as np
import pytest

import tvm_trt
from tests.support.kernels import assert_parallel, check_replays, obstacle_in
from tests.support.onnx import Case, build, check, feed, oracle, over

STAYS = {"call_tir": "opaque", "tensor_to_shape": "on the host"}
DYNAMIC = "float[b,n,4] boxes, float[b,c,n] scores, float overlap, float floor"


def scene(images, classes, count, overlap=0.5, floor=0.2, extent=12, levels=64):
    """Whole coordinates and few distinct scores, so that overlaps and scores tie often."""
    random = np.random.default_rng([images, classes, count])
    corners = random.integers(0, extent, (images, count, 2))
    boxes = np.concatenate([corners, corners + random.integers(-6, 7, corners.shape)], 2)
    scores = random.integers(-levels, levels, (images, classes, count)) / levels
    return {"boxes": boxes, "scores": scores, "overlap": overlap, "floor": floor}


def with_scores(run, change):
    return {**run, "scores": change(run["scores"])}


def with_extremes(scores):
    return np.resize([0.0, -0.0, np.inf, -np.inf, 1e-42, -1e-42, 3e38], scores.shape)


SCENES = [
    scene(2, 3, 700),
    scene(1, 1, 1),
    scene(3, 100, 20),
    scene(1, 2, 3000, overlap=0.2, floor=-2),
    scene(1, 2, 3000, overlap=1 / 3, floor=-0.5, extent=60, levels=10**6),
    scene(1, 1, 1500, overlap=1),
    scene(1, 2, 300, overlap=0),
    scene(2, 2, 50, floor=1),
    with_scores(scene(1, 1, 2500, floor=-2), np.sort),
    with_scores(scene(1, 1, 2500), np.ones_like),
    # One thread holds all the best scores.
    with_scores(scene(1, 1, 5000), lambda scores: scores + 2 * (np.arange(5000) % 256 == 7)),
    with_scores(scene(1, 1, 200, floor=-0.0), with_extremes),
    with_scores(scene(1, 1, 200), lambda scores: np.where(scores > 0.8, np.nan, scores)),
]

CASES = [
    Case(
        "without_a_limit",
        DYNAMIC,
        "y = NonMaxSuppression(boxes, scores, {9223372036854775807}, overlap, floor)",
        runs=SCENES,
        stays={**STAYS, "reshape": "only reshapes"},
    ),
    Case(
        "centres_and_no_floor",
        "float[2,900,4] boxes, float[2,3,900] scores",
        "y = NonMaxSuppression<center_point_box=1>(boxes, scores, {70}, {0.4})",
        runs=[scene(2, 3, 900), with_scores(scene(2, 3, 900), with_extremes)],
        stays=STAYS,
    ),
    Case(
        "gathering_the_boxes",
        "float[2,300,4] boxes, float[2,3,300] scores, float floor",
        """doubled = Add(scores, scores)
        y = NonMaxSuppression(boxes, doubled, {10}, {0.5}, floor)
        pairs = Gather<axis=1>(y, {0, 2})
        found = GatherND(boxes, pairs)
        y_boxes = Mul(found, #2.0)""",
        runs=[scene(2, 3, 300), scene(2, 3, 300, floor=1.9), scene(2, 3, 300, floor=2)],
        stays=STAYS,
    ),
]


@over(CASES)
def test_the_rows_are_onnxruntimes(case, executor):
    check(case, executor)


DETECTOR = Case(
    "between_an_engine_and_the_outputs",
    "float[b,2535,4] boxes, float[b,80,2535] scores",
    """y_scores = Add(scores, scores)
    y = NonMaxSuppression(boxes, y_scores, {100}, {0.45}, {1.99})""",
    runs=[scene(images, 80, 2535, extent=40, levels=2000) for images in (1, 4)],
)
OBSTACLES = {"gathering_the_boxes": "a size is read from a tensor"}


@over([DETECTOR, CASES[-1]])
def test_the_kernels_are_parallel_and_rows_that_are_only_returned_fit_in_a_graph(case):
    compiled = tvm_trt.compile(build(case), target="cuda")
    assert_parallel(compiled)
    assert obstacle_in(compiled._executable) == OBSTACLES.get(case.name)


@pytest.mark.gpu
@over([DETECTOR, *CASES])
def test_replays_give_onnxruntimes_rows(case, tmp_path):
    model = build(case)
    session, names = oracle(model), [each.name for each in model.graph.input]
    check_replays(
        tvm_trt.compile(model, target="cuda"),
        [list(feed(model, run).values()) for run in case.runs],
        lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True))),
        0,
        tmp_path,
        OBSTACLES.get(case.name),
    )
