"""Scatters in parallel, with the result of applying the updates one after another.

The updates are sorted by target, and one thread applies all those of a target in their order. So
the last of several wins, and sums round as on the CPU, which atomic additions would not give.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tvm import relax, te, tirx

from .program import Array, Program, integer
from .table import call_kernel, kernel

_REDUCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "update": lambda old, new: new,
    "add": lambda old, new: old + new,
    "mul": lambda old, new: old * new,
    "mean": lambda old, new: (old + new) / 2,
    "min": tirx.min,
    "max": tirx.max,
}


def scatter(
    builder: Any,
    data: Any,
    updates: Any,
    indices: Sequence[Any],
    grid: Sequence[Any],
    locate: Callable[[Sequence[Any], Sequence[Any]], list[Any]],
    depth: int,
    reduction: str,
) -> Any:
    """Each point of `grid` has an update for one slice of `data`.

    `locate(indices, point)` gives its `depth` leading coordinates. Those below zero count from the
    end, and an update outside `data` is dropped.
    """
    shape = list(data.ty.shape.values)
    count, targets, width = (integer(math.prod(s)) for s in (grid, shape[:depth], shape[depth:]))

    def scatter_keys(tensors: Sequence[Any], grid: Any, sizes: Any) -> Any:
        def key(*point: Any) -> Any:
            target, is_inside = _ravel(locate(tensors, point), sizes)
            number = _ravel(point, grid)[0]
            return tirx.Select(is_inside, target, math.prod(sizes)) * math.prod(grid) + number

        return te.compute(grid, key, name="keys")

    def flat(tensor: Any, *sizes: Any) -> Any:
        return builder.emit(relax.op.reshape(tensor, sizes))

    keys = builder.emit_te(scatter_keys, list(indices), list(grid), shape[:depth])
    inputs = [
        flat(data, targets, width),
        flat(updates, count, width),
        builder.emit(relax.op.sort(flat(keys, count))),
    ]
    call = call_kernel(builder, scatter_in_order, inputs, [inputs[0].ty], reduction=reduction)
    return flat(builder.emit(call), *shape)


def _ravel(coordinates: Sequence[Any], sizes: Sequence[Any]) -> tuple[Any, Any]:
    position, checks = integer(0), []
    for coordinate, size in zip(map(integer, coordinates), sizes, strict=True):
        position = position * size + tirx.Select(coordinate < 0, coordinate + size, coordinate)
        checks += [coordinate >= -size, coordinate < size]
    return position, tirx.all(*checks)


@kernel
def scatter_in_order(
    program: Program, data: Array, updates: Array, keys: Array, result: Array, *, reduction: str
) -> None:
    (targets, width), (count,) = data.shape, keys.shape
    with program.launch_over(targets * width) as index:
        result[index // width, index % width] = data[index // width, index % width]
    with program.launch_over(count * width) as index:
        first, column = index // width, index % width
        target = program.let(keys[first] // count)
        start = program.let(target * count)
        is_first = tirx.any(first == 0, keys[tirx.max(first - 1, 0)] < start)
        with program.when(tirx.all(is_first, target < targets)):
            value, place = program.variable(data[target, column]), program.variable(first)
            number = keys[tirx.min(place.value, count - 1)] - start
            with program.repeat_while(tirx.all(place.value < count, number < count)):
                value.value = _REDUCTIONS[reduction](value.value, updates[number, column])
                place.value += 1
            result[target, column] = value.value
