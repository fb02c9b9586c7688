"""Resize. Relay's op samples by the ratio of the sizes, so other scales are written as gathers."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import relay
from tvm.relay import const
from tvm.relay.frontend.common import fold_constant

from ...lowering import Unsupported
from ...lowering.interpolation import CENTRES, Filter, resample, source_positions
from .node import Node, cast, converter, type_of, values_of
from .tensor import Tensor


@dataclass(frozen=True)
class _Change:
    """What happens to one axis, in scalar tensors."""

    axis: int
    old: Any
    new: Any
    scale: Any


@converter("Resize", "Upsample")
def resize(node: Node) -> Any:
    data, mode, coordinates = node.inputs[0], node.text("mode", "nearest"), _coordinates(node)
    if node.attrs.get("antialias") or "axes" in node.attrs:
        raise Unsupported("Relay's frontend ignores antialias and axes")
    shape, given = type_of(data)[0], node.inputs[3]
    has_sizes = given is not None and type_of(given)[0] != [0]
    sizes = values_of(given) if has_sizes else None
    if coordinates not in CENTRES or (
        has_sizes and (mode != "nearest" or sizes is None or None in shape)
    ):
        return node.stock(mode=mode.encode())
    if has_sizes:
        scales = const(np.array(sizes, "float32") / np.array(shape, "float32"))
    elif (scales := node.inputs[1 if node.opset < 11 else 2]) is None:
        scales = const(list(node.attrs["scales"]), "float32")
    known = values_of(scales)
    if known is not None and _fits_relay_resize(shape, known, mode):
        return _by_relay(node, shape, known)
    # Scales that come at run time must leave the channels alone, or Relay loses their number.
    axes = range(2 * (len(shape) > 2), len(shape)) if known is None else np.flatnonzero(known != 1)
    changes = []
    for axis in map(int, axes):
        scale, old = relay.take(scales, const(axis)), _size(data, shape, axis)
        scaled = relay.cast(relay.cast(old, "float32") * scale, "int64")
        new = fold_constant(scaled) if sizes is None else const(int(sizes[axis]), "int64")
        changes.append(_Change(axis, old, new, scale))
    # onnxruntime copies data whose shape stays the same, whatever the scales.
    is_same = (relay.equal(change.old, change.new) for change in changes)
    is_copy = functools.reduce(relay.logical_and, is_same, const(True))
    for change in changes:
        data = _sample(node, data, change, is_copy)
    return data


def _coordinates(node: Node) -> str:
    default = "asymmetric" if node.opset < 11 else "half_pixel"
    return node.text("coordinate_transformation_mode", default)


def _size(data: Any, shape: list[Any], axis: int) -> Any:
    if shape[axis] is None:
        return relay.take(relay.shape_of(data, "int64"), const(axis))
    return const(shape[axis], "int64")


def _fits_relay_resize(shape: list[Any], scales: np.ndarray, mode: str) -> bool:
    """Which pixel is nearest by a fraction would depend on how the ratio is rounded."""
    is_static = None not in shape[2:]
    if len(shape) not in ((3, 4, 5) if is_static else (4,)) or np.any(scales[:2] != 1):
        return False
    extents = np.array(shape[2:] if is_static and mode != "nearest" else 1, "float32")
    return not np.any(extents * scales[2:] % 1)


def _by_relay(node: Node, shape: list[Any], scales: np.ndarray) -> Any:
    data, changed = node.inputs[0], {"mode": node.text("mode", "nearest").encode()}
    if None in shape[2:]:
        target = relay.shape_of(data, "int64") * const(scales, "int64")
    else:
        target = const(np.array([1, 1, *shape[2:]], "float32") * scales, "int64")
    if node.opset < 11:
        changed |= {"coordinate_transformation_mode": b"asymmetric", "nearest_mode": b"floor"}
    return node.stock(data, None, None, target, op="Resize", opset=13, **changed)


def _sample(node: Node, data: Any, change: _Change, is_copy: Any) -> Any:
    (shape, dtype), mode, attrs = type_of(data), node.text("mode", "nearest"), node.attrs
    if mode != "nearest" and "float" not in dtype:
        raise Unsupported(f"{mode} interpolation of {dtype} to a fractional size is not supported")
    zero, one, scale = const(0, "int64"), const(1, "int64"), Tensor(change.scale)
    last, along_axis = change.old - one, [-1] + [1] * (len(shape) - change.axis - 1)
    places, is_wide, end = (
        Tensor(relay.cast(each, "float32"))
        for each in (relay.arange(zero, change.new, one, "int64"), change.new > one, last)
    )
    source = source_positions(places, _coordinates(node), lambda x: x / scale, is_wide)
    source = places.where(Tensor(is_copy), source)
    rounding = node.text("nearest_mode", "round_prefer_floor")
    if node.opset < 11 and mode == "nearest":
        # An axis that shrinks is rounded up.
        source, rounding = source.ceil().where(scale < 1, source), "floor"

    def pixels(places: Tensor) -> Tensor:
        indices = relay.minimum(relay.maximum(relay.cast(places.expr, "int64"), zero), last)
        return Tensor(relay.take(data, indices, change.axis, mode="fast"), dtype)

    def factor(weight: Tensor) -> Tensor:
        return Tensor(relay.reshape(cast(weight.expr, dtype), along_axis), dtype)

    how = Filter(mode, rounding, attrs.get("cubic_coeff_a", -0.75), attrs.get("exclude_outside", 0))
    return resample(source, how, end, pixels, factor).expr
