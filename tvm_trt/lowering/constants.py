"""Weights, and the values of what is computed from weights alone."""

from typing import NoReturn

import numpy as np

from tvm_trt_runtime.subgraph import Weight

from .extract import extract
from .values import Unsupported, Value


def weight_value(
    data: np.ndarray, source: str | None = None, transforms: tuple[str, ...] = ()
) -> Value:
    weight = Weight(data, source, transforms)
    return Value(data.dtype.name, data.shape, weight=weight, needs_data=False, is_constant=True)


def derived_weight(value: Value, data: np.ndarray, transform: str) -> Value:
    """A weight made from the weight `value`, whose name and history it keeps."""
    assert value.weight is not None
    return weight_value(data, value.weight.source, (*value.weight.transforms, transform))


def fold(value: Value, what: str) -> Value:
    """`value` as a stored weight. `what` names it in the reason if it is not constant."""
    if value.weight:
        return value
    if not value.is_constant:
        raise Unsupported(f"{what} is known only at run time")
    # Importing onnxruntime is slow, and most models fold nothing.
    from tvm_trt_runtime.reference.executor import ReferenceExecutor

    subgraph = extract([value], lambda _: False, _no_carrier).subgraph
    (data,) = ReferenceExecutor(subgraph).evaluate([])
    named = [weight for weight in subgraph.weights() if weight.source]
    if not named:
        return weight_value(data)
    main, *others = sorted(named, key=lambda weight: -weight.data.size)
    steps = [node.op.name for node in subgraph.nodes]
    merged = [f"merged with {weight.source}" for weight in others]
    return weight_value(data, main.source, (*main.transforms, *steps, *merged))


def known_array(value: Value, what: str) -> np.ndarray:
    weight = fold(value, what).weight
    assert weight is not None
    return weight.data


def _no_carrier(symbol: object) -> NoReturn:
    raise AssertionError(f"a constant depends on the size {symbol}")
