"""Finds a layer norm that is written out. As one primitive its statistics are float32."""

import math

import numpy as np

from tvm_trt_runtime.ir import Node, Tensor
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.dataflow import scalar_of
from tvm_trt_runtime.ir.dtypes import to_numpy
from tvm_trt_runtime.ir.patterns import any_tensor, either, op, optional, scalar, weight
from tvm_trt_runtime.ir.rewriter import Editor, constant, rewrite

from .context import CompileContext, fused

_CENTRED = op("sub", "x", op("reduce", "x", name="mean", shared=True), name="centred", shared=True)
_SQUARE = either(
    op("pow", "centred", any_tensor("", lambda each: scalar_of(each) == 2), shared=True),
    op("mul", "centred", "centred", shared=True),
)
_VARIANCE = op("reduce", _SQUARE, name="variance", shared=True)
_DEVIATION = op("sqrt", op("add", _VARIANCE, scalar("epsilon"), shared=True), shared=True)
_SCALED = optional("mul", op("div", _CENTRED, _DEVIATION), weight("scale"))
_LAYER_NORM = optional("add", _SCALED, weight("bias"))


@rewrite("sqrt")
def fuse_layer_norm(editor: Editor[CompileContext], node: Node) -> Tensor | None:
    """It matches at the division, the scale and the bias, and only the last result is used."""
    if not (found := editor.match(_LAYER_NORM, node.outputs[0])):
        return None
    data, epsilon = found.tensors["x"], scalar_of(found.tensors["epsilon"]) or 0.0
    mean, variance = (editor.makers[found.tensors[name]].op for name in ("mean", "variance"))
    assert isinstance(mean, p.Reduce)
    first, rank = mean.axes[0], len(data.shape)
    extents = [size for size in data.shape[first:] if isinstance(size, int) and size]
    if not mean == variance == p.Reduce("mean", tuple(range(first, rank)), keep_dims=True):
        return None
    if not (first and len(extents) == rank - first and 0 <= epsilon < math.inf):
        return None
    shape = (1,) * first + tuple(extents)
    parameters = [
        found.tensors.get(name) or constant(np.full(shape, neutral, to_numpy(data.dtype)))
        for name, neutral in (("scale", 1), ("bias", 0))
    ]
    if any(each.shape != shape for each in parameters):
        return None
    return fused(editor, found.nodes, p.Normalization(mean.axes, epsilon), [data, *parameters])
