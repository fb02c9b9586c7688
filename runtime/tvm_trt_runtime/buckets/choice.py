"""Chooses the sizes that each axis is padded to."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..ir import Bounds, Subgraph
from ..ir.dataflow import is_product

# Of one partition, over all its axes, unless the user gives more.
MAX_BUCKETS = 32
# Buckets times matmuls and convolutions. From a warm cache, each takes about 2 ms to prepare.
_START_UP_BUDGET = 2048
# Padding by less than this is not worth another bucket.
_LEAST_RATIO = 1.2
# The share of the largest size below which launches cost more than the work does.
_FIXED_COST = 1 / 32


def most_buckets(subgraph: Subgraph) -> int:
    """A deep network gets fewer, so that it starts as soon."""
    affordable = _START_UP_BUDGET // max(sum(map(is_product, subgraph.nodes)), 1)
    return min(max(affordable, MAX_BUCKETS // 2), MAX_BUCKETS)


def chosen(
    bounds: Mapping[str, Bounds],
    given: Mapping[str, Sequence[int]],
    doubled: str | None = None,
    most: int = MAX_BUCKETS,
) -> dict[str, tuple[int, ...]]:
    """Splits the widest gap between two buckets, for as long as the count allows.

    `doubled` is an axis that has the bucket 2 in place of 1.
    """
    sizes = {
        label: {span.max, *(size for size in given.get(label, ()) if span.min <= size <= span.max)}
        for label, span in bounds.items()
    }
    for label, span in bounds.items():
        # An empty axis cannot be padded.
        sizes[label] |= {0} if span.min == 0 else set()
    free = {label: span for label, span in bounds.items() if label not in given}

    if doubled in free:
        span = free[doubled]
        free[doubled] = replace(span, min=2, opt=max(span.opt, 2))

    def add(label: str, size: int) -> bool:
        grown = {**sizes, label: sizes[label] | {size}}
        if fits := math.prod(map(len, grown.values())) <= most:
            sizes[label].add(size)
        return fits

    # The usual size runs with no padding. So does the least, if it is as common as one item is.
    for label, span in free.items():
        add(label, span.opt)
    for label, span in free.items():
        if bounds[label].min == 1:
            add(label, span.min)
    while True:
        gaps = [(*gap, label) for label, span in free.items() for gap in _gaps(span, sizes[label])]
        if not any(add(label, size) for _, size, label in sorted(gaps, reverse=True)):
            return {label: tuple(sorted(each)) for label, each in sizes.items()}


def _gaps(span: Bounds, sizes: set[int]) -> Iterator[tuple[float, int]]:
    """For each gap, how much its smallest size gains from a bucket, and where to put one."""
    fixed = span.max * _FIXED_COST
    for below, high in itertools.pairwise([span.min - 1, *sorted(sizes)]):
        if below + 1 < high and (ratio := (high + fixed) / (below + 1 + fixed)) > _LEAST_RATIO:
            low, top = ((below + 1 + fixed) * ratio**share - fixed for share in (0.3, 0.7))
            yield ratio, _roundest(math.floor(low), min(math.floor(top), high - 1))


def _roundest(low: int, high: int) -> int:
    """Multiples of large powers of two fit tiles and strides."""
    multiples = (high >> shift << shift for shift in reversed(range(high.bit_length() + 1)))
    return next(size for size in multiples if size >= low)
