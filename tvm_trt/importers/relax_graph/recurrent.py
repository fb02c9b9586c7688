"""Runs the directions of a recurrent layer side by side, so that they share each kernel."""

from collections.abc import Callable, Sequence

from tvm_trt_runtime.ir.sizes import Dim

from ..onnx_recurrent import Direction
from .control_flow import Step, row_at
from .graph import Tensor


def pieces(tensor: Tensor, count: int) -> list[Tensor]:
    """Equal parts of the last axis."""
    size = tensor.shape[-1] // count
    return [tensor.slice(tensor.rank - 1, n * size, (n + 1) * size) for n in range(count)]


def run_directions(
    cell: Direction[Tensor],
    projected: Tensor,
    are_reversed: Sequence[bool],
    state: list[Tensor],
    lengths: Tensor | None,
    repeat: Callable[[Dim, list[Tensor], Step], list[Tensor]],
) -> list[Tensor]:
    """The last state, and then the outputs as (time, direction, batch, size).

    `projected` is (time, batch, the gates of each direction), and state (direction, batch, size).
    """
    graph, (steps, batch, _), count = projected.graph, projected.shape, len(are_reversed)

    # For each step and direction, its row among those of all times and directions. One gather
    # builds faster than slices and reversals do.
    is_back = graph.constant([list(are_reversed)], "int64")
    first = is_back * ((steps - 1) * count) + graph.arange(count).along(1, 2)
    places = graph.arange(steps).along(0, 2) * (count - 2 * count * is_back) + first

    def in_order(rows: Tensor) -> Tensor:
        """From time to steps or back, with the directions along the second axis."""
        if not any(are_reversed):
            return rows
        return rows.reshape([steps * count, *rows.shape[2:]]).take(places, 0)

    split = projected.reshape([steps, batch, count, projected.shape[2] // count])
    inputs, is_running = in_order(split.permute([0, 2, 1, 3])), None
    if lengths:
        lengths = lengths.cast("int64").along(0, 2).with_shape([batch, 1])
        is_running = lengths * count > places.unsqueeze([2, 3])

    def step(index: Tensor, state: list[Tensor]) -> list[Tensor]:
        return cell.step(row_at(inputs, index), state, is_running and row_at(is_running, index))

    state = [each.with_shape([count, batch, each.shape[2]]) for each in state]
    *state, rows = repeat(steps, state, step)
    return [*cell.last(state, lengths), in_order(rows)]
