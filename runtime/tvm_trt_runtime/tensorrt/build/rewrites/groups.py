"""Grouped convolutions that TensorRT would run without the tensor cores."""

import math

import numpy as np

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.dataflow import is_dynamic
from ....ir.rewriter import Editor, PassContext, constant, rewrite

_NARROW = (4, 8, 16)
# The fastest first.
_WIDE = (32, 16, 24, 40, 48, 56, 64)
# Of the results times the width. Below it, either kernel takes a few microseconds.
_LEAST_WORK = 1 << 22


@rewrite("convolution", dtype="float16")
def widen_groups(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Narrow groups, as in ResNeXt and RegNet, are joined, with zeros in the kernel."""
    if not isinstance(node.op, p.Convolution) or is_dynamic(result := node.outputs[0]):
        return None
    data, weights, *bias = node.inputs
    count, narrow, *window = map(int, weights.shape)
    if narrow not in _NARROW or count != node.op.groups * narrow or len(window) != 2:
        return None
    wide = next((each for each in _WIDE if not (each % narrow or count % each)), narrow)
    if wide == narrow or math.prod(map(int, result.shape)) * narrow < _LEAST_WORK:
        return None
    if (kernel := editor.value(weights)) is None:
        return None
    joined, outputs = np.zeros((count, wide // narrow, narrow, *window), "f2"), np.arange(count)
    joined[outputs, outputs % wide // narrow] = kernel
    operands = [data, constant(joined.reshape(count, wide, *window)), *bias]
    return editor.emit(p.Convolution(node.op.window, count // wide), operands, result.shape)
