"""Resize. Relay's op samples by the ratio of the sizes, so other scales are written as gathers."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import relay
from tvm.relay import const
from tvm.relay.frontend.common import fold_constant

from ...lowering import Unsupported
from .node import Node, cast, converter, type_of, values_of

# The position of a pixel's centre, before and after scaling. The other modes use no scale.
_CENTRES = {
    "asymmetric": (0.0, 0.0),
    "half_pixel": (0.5, 0.5),
    "pytorch_half_pixel": (0.5, 0.5),
    "tf_half_pixel_for_nn": (0.5, 0.0),
}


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
    if coordinates not in _CENTRES or (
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
        data = _sample(node, data, change, _source(change, coordinates, is_copy))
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


def _source(change: _Change, coordinates: str, is_copy: Any) -> Any:
    """Where in the old axis each element of the new one lies."""
    zero, one = const(0, "int64"), const(1, "int64")
    place = relay.cast(relay.arange(zero, change.new, one, "int64"), "float32")
    before, after = map(const, _CENTRES[coordinates])
    source = (place + before) / change.scale - after
    if coordinates == "pytorch_half_pixel":
        source = source * relay.cast(change.new > one, "float32")
    return relay.where(is_copy, place, source)


def _sample(node: Node, data: Any, change: _Change, source: Any) -> Any:
    def take(places: Any) -> Any:
        indices = relay.maximum(relay.cast(places, "int64"), const(0, "int64"))
        last = change.old - const(1, "int64")
        return relay.take(data, relay.minimum(indices, last), change.axis, mode="fast")

    (shape, dtype), mode = type_of(data), node.text("mode", "nearest")
    if mode == "nearest":
        return take(_rounded(node, source, change.scale))
    if "float" not in dtype:
        raise Unsupported(f"{mode} interpolation of {dtype} to a fractional size is not supported")
    taps, weights = [], []
    for offset in {"linear": (0.0, 1.0), "cubic": (-1.0, 0.0, 1.0, 2.0)}[mode]:
        taps.append(relay.floor(source) + const(offset))
        weights.append(_filter(node, relay.abs(taps[-1] - source), is_near=offset in (0, 1)))
    if node.attrs.get("exclude_outside"):
        old, zero = relay.cast(change.old, "float32"), const(0.0)
        weights = [
            relay.where(relay.logical_and(tap >= zero, tap < old), weight, zero)
            for tap, weight in zip(taps, weights, strict=True)
        ]
        total = functools.reduce(relay.add, weights)
        weights = [weight / total for weight in weights]
    along_axis = [-1] + [1] * (len(shape) - change.axis - 1)
    factors = (relay.reshape(cast(weight, dtype), along_axis) for weight in weights)
    return functools.reduce(relay.add, map(relay.multiply, map(take, taps), factors))


def _rounded(node: Node, source: Any, scale: Any) -> Any:
    if node.opset < 11:
        return relay.where(scale < const(1.0), relay.ceil(source), relay.floor(source))
    return {
        "floor": relay.floor(source),
        "ceil": relay.ceil(source),
        "round_prefer_floor": relay.ceil(source - const(0.5)),
        "round_prefer_ceil": relay.floor(source + const(0.5)),
    }[node.text("nearest_mode", "round_prefer_floor")]


def _filter(node: Node, distance: Any, is_near: bool) -> Any:
    if node.text("mode", "") == "linear":
        return const(1.0) - distance
    a = node.attrs.get("cubic_coeff_a", -0.75)
    coefficients = [a + 2, -a - 3, 0.0, 1.0] if is_near else [a, -5 * a, 8 * a, -4 * a]
    return functools.reduce(lambda total, each: total * distance + each, map(const, coefficients))
