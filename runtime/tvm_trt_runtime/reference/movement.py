"""The ONNX form of the primitives that rearrange, pick or generate elements."""

import numpy as np

from ..ir import Tensor
from ..ir import primitives as p
from .writer import OnnxWriter, converter


@converter(p.Shape)
def shape(w: OnnxWriter, op: p.Shape, data: Tensor) -> str:
    return w.add("Shape", data)


@converter(p.Reshape)
def reshape(w: OnnxWriter, op: p.Reshape, data: Tensor, sizes: Tensor) -> str:
    return w.add("Reshape", data, sizes, allowzero=1)


@converter(p.Transpose)
def transpose(w: OnnxWriter, op: p.Transpose, data: Tensor) -> str:
    return w.add("Transpose", data, perm=op.order)


@converter(p.Broadcast)
def broadcast(w: OnnxWriter, op: p.Broadcast, data: Tensor, sizes: Tensor) -> str:
    return w.add("Expand", data, sizes)


@converter(p.Slice)
def slice_(w: OnnxWriter, op: p.Slice, data: Tensor, start: Tensor, sizes: Tensor) -> str:
    steps = w.constant(op.steps)
    end = w.add("Add", start, w.add("Mul", sizes, steps))
    if min(op.steps) < 0:
        # ONNX counts a negative end from the back, so "before the first" must be spelled out.
        before_first = w.constant(np.iinfo(np.int64).min)
        end = w.add("Where", w.add("Less", end, w.constant(0)), before_first, end)
    return w.add("Slice", data, start, end, w.constant(range(len(op.steps))), steps)


@converter(p.Pad)
def pad(
    w: OnnxWriter,
    op: p.Pad,
    data: Tensor,
    before: Tensor,
    after: Tensor,
    fill: Tensor | None = None,
) -> str:
    if fill is not None:
        return w.add("Pad", data, w.add("Concat", before, after, axis=0), fill)
    # onnxruntime mishandles amounts that exceed the data, so pick the elements by index.
    result, zero, one = w[data], w.constant(0), w.constant(1)
    for axis in range(len(data.shape)):
        if all(side.weight and not side.weight.data[axis] for side in (before, after)):
            continue
        size, lead, trail = (
            w.add("Gather", sizes, w.constant(axis))
            for sizes in (w.add("Shape", data), w[before], w[after])
        )
        last = w.add("Sub", size, one)
        index = w.add("Range", w.add("Neg", lead), w.add("Add", size, trail), one)
        if op.mode == "edge":
            index = w.add("Clip", index, zero, last)
        elif op.mode == "wrap":
            index = w.add("Mod", index, size)
        else:
            period = w.add("Max", w.add("Add", last, last), one)
            index = w.add("Mod", index, period)
            index = w.add("Min", index, w.add("Sub", period, index))
        result = w.add("Gather", result, index, axis=axis)
    return result


@converter(p.Concat)
def concat(w: OnnxWriter, op: p.Concat, *parts: Tensor) -> str:
    return w.add("Concat", *parts, axis=op.axis)


@converter(p.Gather)
def gather(w: OnnxWriter, op: p.Gather, data: Tensor, indices: Tensor) -> str:
    if op.mode == "nd":
        return w.add("GatherND", data, w.cast(indices, "int64"), batch_dims=op.axis)
    return w.add("Gather" if op.mode == "axis" else "GatherElements", data, indices, axis=op.axis)


@converter(p.Scatter)
def scatter(w: OnnxWriter, op: p.Scatter, data: Tensor, indices: Tensor, updates: Tensor) -> str:
    if op.mode == "nd":
        return w.add("ScatterND", data, w.cast(indices, "int64"), updates)
    return w.add("ScatterElements", data, indices, updates, axis=op.axis)


@converter(p.Iota)
def iota(w: OnnxWriter, op: p.Iota, sizes: Tensor) -> str:
    return w.add("Range", w.constant(0), w.add("Squeeze", sizes), w.constant(1))
