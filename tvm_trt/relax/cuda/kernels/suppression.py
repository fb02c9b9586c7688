"""ONNX's non-maximum suppression, with onnxruntime's arithmetic and its order of equal scores.

A block serves one class of one image. It sorts only the best few hundred of the remaining boxes
at a time, since it mostly has its fill after those, and judges them a tile at a time.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from tvm import relax, tirx

from .program import THREADS, Array, Program, Variable, integer
from .table import call_kernel, kernel

# How many boxes a thread puts forward in a round, and how many scores it loads at once.
_OFFERS, _LOADS = 4, 5
# A tile has a bit of a uint64 for each box, and several threads share the work on one box.
_TILE = 64
_PARTS = THREADS // _TILE
# A key is a positive int64 with the score above the box's number. The best box has the largest.
_NUMBERS = 2**31
_INFINITY_BITS = 0x7F800000
_NO_BITS = tirx.const(0, "uint64")

Box = Sequence[Any]


def suppress(
    builder: Any, boxes: Any, scores: Any, most: Any, overlap: Any, floor: Any, *, is_centred: bool
) -> tuple[Any, Any]:
    """Rows of image, class and box, and how many of them are written.

    `most` is a size. `overlap`, and `floor` unless it is None, are tensors of one element.
    """
    images, classes, _ = scores.ty.shape.values
    groups = images * classes
    results = [
        relax.TensorType([groups * most, 3], "int64"),
        relax.TensorType([1], "int64"),
        relax.TensorType([groups], "int32"),
        relax.TensorType([groups, most], "int32"),
        relax.TensorType([groups, most, 4], "float32"),
    ]
    inputs = [boxes, scores, overlap, overlap if floor is None else floor]
    options = {"is_centred": is_centred, "has_floor": floor is not None}
    found = builder.emit(call_kernel(builder, non_max_suppression, inputs, results, **options))
    return builder.emit(found[0]), builder.emit(found[1])


@kernel
def non_max_suppression(
    program: Program,
    boxes: Array,
    scores: Array,
    overlap: Array,
    floor: Array,
    rows: Array,
    total: Array,
    counts: Array,
    kept_numbers: Array,
    kept_boxes: Array,
    *,
    is_centred: bool,
    has_floor: bool,
) -> None:
    classes = scores.shape[1]
    groups, most = kept_numbers.shape
    with program.blocks(groups) as group:
        image = group // classes
        limit = program.let(overlap[0])
        least = program.let(_ordered(floor[0])) if has_floor else -_INFINITY_BITS - 1
        keys = program.shared(THREADS * _OFFERS, "int64")
        kept, bound = program.variable(0), program.variable(2**63 - 1)
        with program.repeat_while(tirx.all(bound.value > 0, kept.value < most)):
            count = _collect_best(program, scores, (image, group % classes), least, bound, keys)
            _sort(program, keys, count)
            start = program.variable(0)
            with program.repeat_while(tirx.all(start.value < count, kept.value < most)):
                size = program.let(tirx.min(count - start.value, _TILE))
                tile = program.shared(_TILE * 4, "float32")
                with program.step() as thread, program.when(thread < size):
                    number = program.let(_number(keys[start.value + thread]))
                    given = [program.let(boxes[image, number, side]) for side in range(4)]
                    for side, value in enumerate(_corners(given, is_centred)):
                        tile[thread * 4 + side] = value
                rivals = _find_rivals(program, tile, size, kept_boxes, group, kept.value, limit)
                places = _place(program, rivals, size, kept, most)
                with program.step() as thread, program.when(thread < size):
                    place = program.let(places[thread])
                    with program.when(place >= 0):
                        kept_numbers[group, place] = _number(keys[start.value + thread])
                        for side in range(4):
                            kept_boxes[group, place, side] = tile[thread * 4 + side]
                start.value += _TILE
        with program.step_over(1):
            counts[group] = kept.value
    _write_rows(program, counts, kept_numbers, classes, rows, total)


def _ordered(score: Any) -> Any:
    """An int32 that compares as the float does. Both zeros are equal, and NaN is above infinity."""
    bits = tirx.reinterpret("int32", score)
    magnitude = bits & (2**31 - 1)
    return tirx.Select(tirx.all(bits < 0, magnitude <= _INFINITY_BITS), -magnitude, magnitude)


def _number(key: Any) -> Any:
    return _NUMBERS - 1 - (key & integer(_NUMBERS - 1))


def _collect_best(
    program: Program, scores: Array, row: tuple[Any, Any], least: Any, bound: Variable, keys: Array
) -> Any:
    """Put the largest keys below `bound` into `keys`, lower it to the next, and give their count.

    Each thread offers its best few. Those above every key that was not offered leave no gap.
    """
    length = scores.shape[2]
    offers = program.shared(THREADS * _OFFERS, "int64")
    best_left, count = program.shared(THREADS, "int64"), program.shared(1, "int32")
    with program.step() as thread:
        best = [program.variable(0) for _ in range(_OFFERS + 1)]
        with program.loop_by(thread, length, THREADS * _LOADS) as first:
            numbers = [first + index * THREADS for index in range(_LOADS)]
            loaded = [program.let(scores[(*row, tirx.min(each, length - 1))]) for each in numbers]
            for number, score in zip(numbers, loaded, strict=True):
                rank = program.let(_ordered(score))
                with program.when(tirx.all(number < length, rank > least, rank <= _INFINITY_BITS)):
                    key = (integer(rank) + _NUMBERS) * _NUMBERS + (_NUMBERS - 1 - number)
                    _insert(program, best, program.let(key), bound.value)
        for index in range(_OFFERS):
            offers[index * THREADS + thread] = best[index].value
        best_left[thread] = best[-1].value
        with program.when(thread == 0):
            count[0] = 0
    bound.value = program.reduce(best_left, tirx.max)
    with program.step_over(THREADS * _OFFERS) as index, program.when(offers[index] > bound.value):
        keys[program.take_ticket(count)] = offers[index]
    return program.agree(integer(count[0]))


def _insert(program: Program, best: Sequence[Variable], key: Any, bound: Any) -> None:
    with program.when(tirx.all(key <= bound, key > best[-1].value)):
        for index in range(len(best) - 1, 0, -1):
            best[index].value = tirx.max(best[index].value, tirx.min(best[index - 1].value, key))
        best[0].value = tirx.max(best[0].value, key)


def _sort(program: Program, keys: Array, count: Any) -> None:
    """A bitonic network, largest first. All its pairs face one way, so it needs no padding."""
    run = program.variable(1)
    with program.repeat_while(run.value < count):
        gap = program.variable(run.value)
        with program.repeat_while(gap.value > 0):
            flip = program.let(tirx.Select(gap.value == run.value, gap.value * 2 - 1, gap.value))
            with program.step_over(count) as index:
                partner = program.let(index ^ flip)
                with program.when(tirx.all(index < partner, partner < count)):
                    first, second = program.let(keys[index]), program.let(keys[partner])
                    keys[index], keys[partner] = tirx.max(first, second), tirx.min(first, second)
            gap.value >>= 1
        run.value *= 2


def _corners(box: Box, is_centred: bool) -> Box:
    """Two low coordinates, then two high ones."""
    pairs = list(zip(box[:2], box[2:], strict=True))
    if is_centred:
        return [centre + extent * half for half in (-0.5, 0.5) for centre, extent in pairs]
    return [pick(*pair) for pick in (tirx.min, tirx.max) for pair in pairs]


def _find_rivals(
    program: Program, tile: Array, size: Any, kept_boxes: Array, group: Any, kept: Any, limit: Any
) -> Array:
    """For each box, the bits of the better ones that overlap it, and its own if a kept one does."""
    rivals = program.shared(THREADS, "uint64")
    with program.step() as thread:
        own, part = thread % _TILE, thread // _TILE
        bits = program.variable(_NO_BITS)
        with program.when(own < size):
            box = [program.let(tile[own * 4 + side]) for side in range(4)]
            with program.loop_by(part, kept, _PARTS) as index:
                other = [kept_boxes[group, index, side] for side in range(4)]
                _mark_overlap(program, box, other, limit, bits, own)
            with program.when(bits.value == _NO_BITS), program.loop_by(part, own, _PARTS) as index:
                other = [tile[index * 4 + side] for side in range(4)]
                _mark_overlap(program, box, other, limit, bits, index)
        rivals[thread] = bits.value
    with program.step() as thread, program.when(thread < size):
        parts = [rivals[thread + part * _TILE] for part in range(_PARTS)]
        rivals[thread] = functools.reduce(operator.or_, parts)
    return rivals


def _mark_overlap(
    program: Program, box: Box, other: Box, limit: Any, bits: Variable, position: Any
) -> None:
    other = [program.let(side) for side in other]
    height, width = (
        program.let(tirx.min(box[axis + 2], other[axis + 2]) - tirx.max(box[axis], other[axis]))
        for axis in (0, 1)
    )
    with program.when(tirx.all(height > 0, width > 0)):
        common = program.exact_product(height, width)
        areas = [program.exact_product(b[2] - b[0], b[3] - b[1]) for b in (box, other)]
        union = program.let(areas[0] + areas[1]) - common
        with program.when(program.exact_quotient(common, union) > limit):
            bits.value |= _bit(position)


def _bit(position: Any) -> Any:
    return tirx.const(1, "uint64") << position.astype("uint64")


def _place(program: Program, rivals: Array, size: Any, kept: Variable, most: Any) -> Array:
    """Each box's place among the kept ones, or -1. Only this part of the work is serial."""
    places, new_count = program.shared(_TILE, "int32"), program.shared(1, "int32")
    with program.step_over(1):
        winners = program.variable(_NO_BITS)
        count = program.variable(kept.value.astype("int32"))
        with program.loop(size) as index:
            wins = program.let(tirx.EQ(rivals[index] & (winners.value | _bit(index)), _NO_BITS))
            places[index] = tirx.Select(tirx.all(wins, count.value < most), count.value, -1)
            winners.value = tirx.Select(wins, winners.value | _bit(index), winners.value)
            count.value += wins.astype("int32")
        new_count[0] = count.value
    kept.value = tirx.min(program.agree(integer(new_count[0])), most)
    return places


def _write_rows(
    program: Program, counts: Array, kept_numbers: Array, classes: Any, rows: Array, total: Array
) -> None:
    (groups,) = counts.shape
    with program.blocks(groups + 1) as group:
        count = program.let(tirx.if_then_else(group < groups, integer(counts[group]), integer(0)))
        # Most classes of a detector have no box, and the extra block writes the total.
        with program.when(tirx.any(count > 0, group == groups)):
            first = _sum_before(program, counts, group)
            with program.step_over(count) as place:
                row = (group // classes, group % classes, kept_numbers[group, place])
                for column, value in enumerate(row):
                    rows[first + place, column] = value
            with program.when(group == groups), program.step_over(1):
                total[0] = first


def _sum_before(program: Program, counts: Array, stop: Any) -> Any:
    sums = program.shared(THREADS, "int64")
    with program.step() as thread:
        partial = program.variable(0)
        with program.loop_by(thread, stop, THREADS) as earlier:
            partial.value += integer(counts[earlier])
        sums[thread] = partial.value
    return program.reduce(sums, operator.add)
