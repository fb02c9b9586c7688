"""Weights, and the values of what is computed from weights alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from tvm_trt_runtime.format.weight_transforms import transposition
from tvm_trt_runtime.ir import Node, Subgraph, Weight
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.dtypes import name_of

from .extract import extract
from .values import Value, not_constant

USED_BY_TVM = "TVM's part of the model uses it"
MERGED = "it was merged with other constants at compile time"


@dataclass(eq=False)
class _Traced(Weight):
    """A weight during lowering, which knows the user's weights that it comes from."""

    # Empty for one of the user's own.
    roots: tuple["_Traced", ...] = ()
    refusal: str | None = None


def weight_value(data: np.ndarray, source: str | None = None) -> Value:
    return _as_value(_Traced(data, source))


def derived_weight(value: Value, data: np.ndarray, transform: str) -> Value:
    """A weight made from the weight `value`, whose name and history it keeps."""
    parent = value.weight
    assert parent is not None
    history = (*parent.transforms, transform)
    return _as_value(_Traced(data, parent.source, history, roots=_roots([parent])))


def forbid_refit(weight: Weight | None, reason: str) -> None:
    """Record that the values of `weight` have gone to a place where no refit reaches them."""
    for root in _roots([weight]):
        root.refusal = root.refusal or reason


def refit_refusal(weight: Weight) -> str | None:
    """The first reason that `forbid_refit` got for one of the user's weights."""
    return weight.refusal if isinstance(weight, _Traced) else None


def fold(value: Value, what: str) -> Value:
    """`value` as a stored weight. `what` names it in the reason if it is not constant."""
    if value.weight:
        return value
    if not value.is_constant:
        raise not_constant(what)
    # Importing onnxruntime is slow, and most models fold nothing.
    from tvm_trt_runtime.reference.executor import ReferenceExecutor

    subgraph = extract([value], lambda _: False, _no_carrier).subgraph
    (data,) = ReferenceExecutor(subgraph).evaluate([])
    named = [weight for weight in subgraph.weights() if weight.source]
    if not named:
        return weight_value(data)
    main, *others = sorted(named, key=lambda weight: -weight.data.size)
    merged = [f"merged with {weight.source}" for weight in others]
    history = (*main.transforms, *map(_transform, subgraph.nodes), *merged)
    folded = _Traced(data, main.source, history, roots=_roots(named))
    if others or not _only_rearranges(subgraph, main):
        forbid_refit(folded, MERGED)
    return _as_value(folded)


def stored_if_constant(value: Value) -> Value:
    """For the operands of layers that are fastest with stored ones."""
    return fold(value, "a constant") if value.is_constant else value


def known_array(value: Value, what: str) -> np.ndarray:
    weight = fold(value, what).weight
    assert weight is not None
    forbid_refit(weight, f"it was read at compile time, as {what}")
    return weight.data


def _as_value(weight: Weight) -> Value:
    dtype, shape = name_of(weight.data.dtype), weight.data.shape
    return Value(dtype, shape, weight=weight, needs_data=False, is_constant=True)


def _roots(weights: Iterable[Weight | None]) -> tuple[_Traced, ...]:
    named = (weight for weight in weights if isinstance(weight, _Traced) and weight.source)
    return tuple(dict.fromkeys(root for weight in named for root in weight.roots or [weight]))


def _only_rearranges(subgraph: Subgraph, weight: Weight) -> bool:
    nodes = subgraph.nodes
    if not all(isinstance(node.op, p.Reshape | p.Transpose | p.Cast) for node in nodes):
        return False
    sources = [node.inputs[0] for node in nodes]
    return sources[0].weight is weight and sources[1:] == [node.outputs[0] for node in nodes[:-1]]


def _transform(node: Node) -> str:
    if isinstance(node.op, p.Transpose):
        return transposition([int(size) for size in node.inputs[0].shape], node.op.order)
    return f"cast {node.op.to}" if isinstance(node.op, p.Cast) else node.op.name


def _no_carrier(symbol: object) -> NoReturn:
    raise AssertionError(f"a constant depends on the size {symbol}")
