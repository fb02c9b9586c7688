"""RNN, GRU and LSTM over a sequence of fixed length, which is unrolled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tvm.relax import op

from ....lowering import Unsupported
from ..node import Node, converter
from ..tensor import Tensor
from .control_flow import iterations, unrolled

_ACTIVATIONS = {"relu": op.nn.relu, "sigmoid": op.sigmoid, "tanh": op.tanh}


@dataclass(frozen=True)
class _Direction:
    node: Node
    index: int
    activations: list[Any]
    # Transposed, to stand on the right of a product.
    recurrence: Tensor
    recurrence_bias: Tensor

    def gate(self, tensor: Tensor, number: int) -> Tensor:
        size = self.node.input(2).shape[2]
        return tensor.slice(tensor.rank - 1, number * size, (number + 1) * size)

    def activate(self, number: int, tensor: Tensor) -> Tensor:
        limit = self.node.attrs.get("clip")
        return (tensor.clamp(-limit, limit) if limit else tensor).apply(self.activations[number])

    def recur(self, hidden: Tensor) -> Tensor:
        return hidden @ self.recurrence + self.recurrence_bias


# A cell takes the projected input and the state, whose first tensor is the output.
def _rnn(way: _Direction, given: Tensor, state: list[Tensor]) -> list[Tensor]:
    return [way.activate(0, given + way.recur(state[0]))]


def _gru(way: _Direction, given: Tensor, state: list[Tensor]) -> list[Tensor]:
    recurred = way.recur(hidden := state[0])
    update, reset = (way.activate(0, way.gate(given, n) + way.gate(recurred, n)) for n in (0, 1))
    if way.node.attrs.get("linear_before_reset"):
        recalled = reset * way.gate(recurred, 2)
    else:
        recalled = way.gate(way.recur(reset * hidden), 2)
    return [(1 - update) * way.activate(1, way.gate(given, 2) + recalled) + update * hidden]


def _lstm(way: _Direction, given: Tensor, state: list[Tensor]) -> list[Tensor]:
    total, peepholes = given + way.recur(state[0]), way.node.optional(7)

    def gate(number: int, cell: Tensor) -> Tensor:
        value = way.gate(total, number)
        if peepholes:
            value = value + way.gate(peepholes.at(way.index), number) * cell
        return way.activate(0, value)

    admit = gate(0, state[1])
    keep = 1 - admit if way.node.attrs["input_forget"] else gate(2, state[1])
    cell = keep * state[1] + admit * way.activate(1, way.gate(total, 3))
    return [gate(1, cell) * cell.apply(way.activations[2]), cell]


_CELLS: dict[str, tuple[Callable[..., list[Tensor]], list[str]]] = {
    "RNN": (_rnn, ["Tanh"]),
    "GRU": (_gru, ["Sigmoid", "Tanh"]),
    "LSTM": (_lstm, ["Sigmoid", "Tanh", "Tanh"]),
}


@converter(*_CELLS)
def recurrent(node: Node) -> tuple[Tensor, ...]:
    count = 2 if node.attrs["direction"] == "bidirectional" else 1
    runs = [_run(node, index) for index in range(count)]
    outputs, *finals = zip(*runs, strict=True)
    batch_first = node.attrs.get("layout", 0)
    result = node.graph.stack(outputs, 1)
    result = result.permute([2, 0, 1, 3]) if batch_first else result
    return result, *(node.graph.stack(final, batch_first) for final in finals)


def _run(node: Node, index: int) -> list[Tensor]:
    """The outputs of one direction at all steps, and then its last state."""
    graph, (cell, defaults) = node.graph, _CELLS[node.op]
    names = (node.attrs.get("activations") or defaults * 2)[index * len(defaults) :]
    if unknown := [name for name in names if name.lower() not in _ACTIVATIONS]:
        raise Unsupported(f"the activation {unknown[0]} is not supported")
    batch_first, lengths = node.attrs.get("layout", 0), node.optional(4)
    data = node.input(0).permute([1, 0, 2]) if batch_first else node.input(0)
    weight, recurrence = (node.input(n).at(index).permute([1, 0]) for n in (1, 2))
    size, width = recurrence.shape
    bias = node.input(3).at(index) if node.optional(3) else graph.full([2 * width], 0, data.dtype)
    activations = [_ACTIVATIONS[name.lower()] for name in names]
    way = _Direction(node, index, activations, recurrence, bias.slice(0, width, 2 * width))
    projected = data @ weight + bias.slice(0, 0, width)

    zeros = graph.full([data.shape[1], size], 0, data.dtype)
    initial = map(node.optional, (5, 6) if node.op == "LSTM" else (5,))
    state = [each.at(index, batch_first) if each else zeros for each in initial]
    order = -1 if index or node.attrs["direction"] == "reverse" else 1
    steps, outputs = iterations(data.shape[0])[::order], []
    for step in map(steps.__getitem__, unrolled(node, len(steps))):
        new = cell(way, projected.at(step), state)
        outputs.append(new[0])
        if lengths:
            is_running = lengths.along(0, 2) > step
            outputs[-1] = new[0].where(is_running, 0)
            new = [now.where(is_running, old) for now, old in zip(new, state, strict=True)]
        state = new
    if lengths:
        # As in onnxruntime, an empty row does not give back its initial state.
        state = [each.where(lengths.along(0, 2) > 0, 0) for each in state]
    return [graph.stack(outputs[::order], 0), *state]
