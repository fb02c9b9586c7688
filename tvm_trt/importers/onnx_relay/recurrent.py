"""RNN, GRU and LSTM. Relay's frontend ignores their lengths, `clip` and the reverse direction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tvm import relay
from tvm.relay.frontend import onnx as frontend
from tvm.relay.frontend.common import fold_constant

from ...lowering import Unsupported
from .node import Node, converter, type_of


@dataclass(frozen=True)
class _Direction:
    node: Node
    activations: Sequence[Callable[[Any], Any]]
    recurrence: Any
    recurrence_bias: Any
    peepholes: Any
    one: Any

    def activate(self, number: int, tensor: Any) -> Any:
        limit = self.node.attrs.get("clip")
        return self.activations[number](relay.clip(tensor, -limit, limit) if limit else tensor)

    def recur(self, hidden: Any) -> Any:
        return relay.nn.dense(hidden, self.recurrence) + self.recurrence_bias


def _rnn(way: _Direction, given: Any, state: list[Any]) -> list[Any]:
    return [way.activate(0, given + way.recur(state[0]))]


def _gru(way: _Direction, given: Any, state: list[Any]) -> list[Any]:
    given, recurred = relay.split(given, 3, 1), relay.split(way.recur(state[0]), 3, 1)
    update, reset = (way.activate(0, given[gate] + recurred[gate]) for gate in (0, 1))
    if way.node.attrs.get("linear_before_reset"):
        recalled = reset * recurred[2]
    else:
        recalled = relay.split(way.recur(reset * state[0]), 3, 1)[2]
    return [(way.one - update) * way.activate(1, given[2] + recalled) + update * state[0]]


def _lstm(way: _Direction, given: Any, state: list[Any]) -> list[Any]:
    totals = relay.split(given + way.recur(state[0]), 4, 1)

    def gate(number: int, cell: Any) -> Any:
        total = totals[number]
        return way.activate(0, total + way.peepholes[number] * cell if way.peepholes else total)

    admit = gate(0, state[1])
    keep = way.one - admit if way.node.attrs.get("input_forget") else gate(2, state[1])
    cell = keep * state[1] + admit * way.activate(1, totals[3])
    return [gate(1, cell) * way.activations[2](cell), cell]


# Each cell, and how many activations it has.
_CELLS = {"RNN": (_rnn, 1), "GRU": (_gru, 2), "LSTM": (_lstm, 3)}


@converter(*_CELLS)
def recurrent(node: Node) -> Any:
    count = 2 if node.text("direction", "forward") == "bidirectional" else 1
    each = _CELLS[node.op][1]
    activations = getattr(frontend, node.op)._get_activations(node.attrs, each, count, node.op)
    runs = [_run(node, index, activations[index * each :]) for index in range(count)]
    steps, *finals = zip(*runs, strict=True)
    batch_first, result = node.attrs.get("layout", 0), relay.stack(steps, 1)
    result = relay.transpose(result, [2, 0, 1, 3]) if batch_first else result
    return node.results(result, *(relay.stack(final, batch_first) for final in finals))


def _run(node: Node, index: int, activations: Sequence[Any]) -> list[Any]:
    """The outputs of one direction at all steps, and then its last state."""
    batch_first, lengths = node.attrs.get("layout", 0), node.inputs[4]
    (shape, dtype), (_, width, size) = type_of(node.inputs[0]), type_of(node.inputs[2])[0]
    if (count := shape[batch_first]) is None:
        raise Unsupported("the number of steps is known only at run time; fix it in `dims`")

    def own(number: int, default: Any, axis: int = 0) -> Any:
        tensor = node.inputs[number]
        return default if tensor is None else fold_constant(_at(tensor, index, axis))

    zero, one = relay.const(0, dtype), relay.const(1, dtype)
    biases = relay.split(own(3, relay.zeros([2 * width], dtype)), 2)
    peepholes = None if node.inputs[7] is None else relay.split(own(7, None), 3)
    way = _Direction(node, activations, own(2, None), biases[1], peepholes, one)
    weight, order = own(1, None), -1 if index or node.text("direction", "") == "reverse" else 1
    data = relay.transpose(node.inputs[0], [1, 0, 2]) if batch_first else node.inputs[0]
    projected = relay.nn.dense(relay.reshape(data, [-3, 0]), weight) + biases[0]
    projected = relay.reshape(projected, [count, -1, width])
    zeros = relay.zeros_like(relay.strided_slice(_at(projected, 0), [0], [size], [1], axes=[1]))
    state = [own(number, zeros, batch_first) for number in ((5, 6) if node.op == "LSTM" else (5,))]

    def where_running(step: int, tensor: Any, otherwise: Any) -> Any:
        if lengths is None:
            return tensor
        return relay.where(relay.expand_dims(lengths, 1) > relay.const(step), tensor, otherwise)

    results = []
    for number in node.unrolling.steps(count):
        step = range(count)[::order][number]
        new = _CELLS[node.op][0](way, _at(projected, step), state)
        results.append(where_running(step, new[0], zero))
        state = [where_running(step, *pair) for pair in zip(new, state, strict=True)]
    # As in onnxruntime, an empty row does not give back its initial state.
    return [relay.stack(results[::order], 0), *(where_running(0, each, zero) for each in state)]


def _at(tensor: Any, index: int, axis: int = 0) -> Any:
    return relay.squeeze(
        relay.strided_slice(tensor, [index], [index + 1], [1], axes=[axis]), [axis]
    )
