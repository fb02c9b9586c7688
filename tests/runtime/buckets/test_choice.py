import dataclasses
import math

import pytest

from tests.support.subgraphs import dense
from tvm_trt_runtime.buckets import plan_buckets
from tvm_trt_runtime.buckets.choice import MAX_BUCKETS, chosen, most_buckets
from tvm_trt_runtime.ir import Bounds
from tvm_trt_runtime.ir.dataflow import is_product


@pytest.mark.parametrize("axes", [1, 2, 3, 7])
def test_the_count_is_bounded_and_every_size_has_a_bucket(axes):
    buckets = chosen({str(axis): Bounds(1, 50, 1000) for axis in range(axes)}, {})
    assert MAX_BUCKETS // 2 <= math.prod(map(len, buckets.values())) <= MAX_BUCKETS
    assert all(sizes[-1] == 1000 for sizes in buckets.values())


def test_the_usual_size_one_and_an_empty_axis_need_no_padding():
    for least in (0, 1):
        assert {least, 77} <= set(chosen({"n": Bounds(least, 77, 500)}, {})["n"])


def test_given_sizes_gain_only_the_largest():
    assert chosen({"n": Bounds(1, 8, 64)}, {"n": (16, 4)}) == {"n": (4, 16, 64)}


def test_sizes_that_grow_in_equal_steps_are_foreseen_within_their_bounds():
    bucketing = plan_buckets(dense(bounds=Bounds(1, 4, 12, strict=True))).bucketing
    foreseen = [
        bucketing.following(bucketing.placement([(n, 4)])) for n in (1, 7, 8, 9, 9, 10, 11, 12)
    ]
    sizes = [each and each.true.sizes for each in foreseen]
    assert sizes == [None, None, None, (10,), None, None, (12,), None]


@pytest.mark.parametrize(("products", "count"), [(1, 32), (64, 32), (100, 20), (1000, 16)])
def test_a_deep_network_gets_fewer(products, count):
    shallow = dense()
    (product,) = filter(is_product, shallow.nodes)
    assert most_buckets(dataclasses.replace(shallow, nodes=(product,) * products)) == count
