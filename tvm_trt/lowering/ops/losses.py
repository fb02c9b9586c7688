"""Loss functions."""

from ..builder import GraphBuilder
from ..sizes import Dim
from ..values import Value
from .binary import not_equal
from .gather import pick_elements
from .reductions import reduce


def cross_entropy(graph: GraphBuilder, logs: Value, labels: Value, batch: Dim) -> Value:
    total = _total(graph, graph.binary("mul", logs, labels))
    return graph.binary("div", total, graph.scalar(-batch, total.dtype))


def nll_loss(
    graph: GraphBuilder,
    predictions: Value,
    targets: Value,
    weights: Value | None,
    reduction: str,
    ignore_index: int,
) -> Value:
    """Classes are on axis 1, or on the only axis."""
    axis = min(predictions.rank - 1, 1)
    targets = graph.cast(targets, "int64")
    counts = not_equal(graph, targets, graph.constant(ignore_index, "int64"))
    classes = graph.select(counts, targets, 0)
    picked = pick_elements(graph, predictions, graph.unsqueeze(classes, axis), axis)
    weight = graph.gather(weights, classes, 0) if weights else graph.constant(1, picked.dtype)
    weighted = graph.binary("mul", graph.squeeze(picked, axis), weight)
    losses = graph.select(counts, graph.unary("neg", weighted), 0)
    if reduction == "mean":
        divisor = _total(graph, graph.select(counts, weight, 0))
        return graph.binary("div", _total(graph, losses), divisor)
    return _total(graph, losses) if reduction == "sum" else losses


def _total(graph: GraphBuilder, data: Value) -> Value:
    return reduce(graph, "sum", data, range(data.rank), keep_dims=False)
