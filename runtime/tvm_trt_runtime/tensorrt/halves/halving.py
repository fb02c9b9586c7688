"""Proves that the samples of a batch never meet, and restates a subgraph for half of them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...ir import Node, Subgraph, Tensor
from ...ir import primitives as p
from ...ir.dataflow import is_dynamic, is_pointwise
from ...ir.rewriter import Editor, PassContext, constant, pruned
from ..build.rewrites.attention import LARGEST_COMPUTED, constant_value

# The form's name in a tuned library. The native runtime ignores it, and runs the whole batch.
HALVES = "batch_in_halves"


class _Batch(NamedTuple):
    """Along `axis`, runs of this length belong to the two halves in turn."""

    axis: int
    run: int


class _SamplesMeet(Exception):
    """Or they may: the node is one that is not understood."""


def half_of(subgraph: Subgraph) -> Subgraph | None:
    """Each output has half of its first axis, and so has each input that starts with the batch."""
    if any(map(is_dynamic, subgraph.tensors())) or not all(t.shape for t in subgraph.outputs):
        return None
    if subgraph.bodies() or any(0 in each.shape for each in subgraph.tensors()):
        return None
    rows = int(subgraph.outputs[0].shape[0])
    firsts = (int(each.shape[0]) for each in subgraph.inputs if each.shape)
    batch = max((size for size in firsts if not rows % size), default=1)
    if batch % 2:
        return None
    try:
        return _Halving(subgraph, batch).subgraph()
    except (_SamplesMeet, RecursionError):
        return None


class _Halving:
    def __init__(self, whole: Subgraph, batch: int) -> None:
        self._whole, self._flow = whole, Editor(whole, PassContext())
        self._nodes: list[Node] = []
        self._batches = {t: _Batch(0, batch // 2) for t in whole.inputs if t.shape[:1] == (batch,)}
        self._halves = {(each, at): _halved(each, at) for each, at in self._batches.items()}

    def subgraph(self) -> Subgraph:
        for node in self._whole.nodes:
            if self._batches.keys().isdisjoint(node.inputs):
                self._nodes.append(node)
            elif self._picks_samples(node):
                self._add_picking(node)
            else:
                self._batches |= dict.fromkeys(node.outputs, at := self._followed(node))
                self._add_half(node, at)
        for each in self._whole.outputs:
            _require(self._batches.get(each) == (0, int(each.shape[0]) / 2))
        inputs, outputs = (
            tuple(self._halves[t, self._batches[t]] if t in self._batches else t for t in tensors)
            for tensors in (self._whole.inputs, self._whole.outputs)
        )
        return pruned(Subgraph(inputs, tuple(self._nodes), outputs))

    def _picks_samples(self, node: Node) -> bool:
        """Exporters write `mask[arange(batch), ...]` and some pools as such a gather."""
        if not isinstance(node.op, p.Gather) or node.op.axis or node.op.mode == "elements":
            return False
        data, indices = node.inputs
        return indices not in self._batches and self._batches[data].axis == 0

    def _add_picking(self, node: Node) -> None:
        (data, indices), (result,) = node.inputs, node.outputs
        is_nd, rows = node.op == p.Gather("nd", 0), int(data.shape[0]) // 2
        _require(self._batches[data].run == rows and len(indices.shape) > is_nd)
        _require(math.prod(map(int, indices.shape)) <= LARGEST_COMPUTED)
        value = constant_value(self._flow, indices)
        if value is None or len(value) % 2:
            raise _SamplesMeet
        first, second = np.split(value, 2)
        offset = rows * (np.arange(value.shape[-1]) == 0) if is_nd else rows
        _require(bool((first + offset == second).all()))
        self._batches[result] = at = _Batch(0, len(first))
        self._halves[result, at] = half = _halved(result, at)
        operands = self._half(data, self._batches[data]), constant(first)
        self._nodes.append(replace(node, inputs=operands, outputs=(half,)))

    def _followed(self, node: Node) -> _Batch:
        """Where the batch of its first operand that has one lies in its results."""
        place, operand = next(each for each in enumerate(node.inputs) if each[1] in self._batches)
        axis, run = self._batches[operand]
        if isinstance(node.op, p.Reshape):
            return _reshaped(self._batches[operand], operand, node.outputs[0])
        axes = (_sources(node, each) for each in range(len(node.outputs[0].shape)))
        found = next((n for n, each in enumerate(axes) if each.get(place) == axis), None)
        if found is None:
            raise _SamplesMeet
        return _Batch(found, run)

    def _add_half(self, node: Node, at: _Batch) -> None:
        results = tuple(_halved(each, at) for each in node.outputs)
        if isinstance(node.op, p.Reshape):
            batches = {0: _reshaped(at, node.outputs[0], node.inputs[0])}
        else:
            batches = {n: _Batch(axis, at.run) for n, axis in _sources(node, at.axis).items()}
            _require(bool(batches) or isinstance(node.op, p.Broadcast))
        operands = [self._half(each, batches.get(n)) for n, each in enumerate(node.inputs)]
        if isinstance(node.op, p.Reshape | p.Broadcast | p.Slice | p.Resize):
            operands[-1] = constant(np.array(results[0].shape, np.int64))
        self._nodes.append(replace(node, inputs=tuple(operands), outputs=results))
        self._halves |= {(old, at): new for old, new in zip(node.outputs, results, strict=True)}

    def _half(self, tensor: Tensor, at: _Batch | None) -> Tensor:
        """One that does not follow from the samples must be the same for both halves."""
        _require(self._batches.get(tensor, at) == at)
        if at and (tensor, at) not in self._halves:
            if weight := tensor.weight:
                first, second = _parts(weight.data, at)
                _require(first.tobytes() == second.tobytes())
                self._halves[tensor, at] = constant(first)
            else:
                _require(tensor in self._flow.makers)
                self._add_half(self._flow.makers[tensor], at)
        return self._halves[tensor, at] if at else tensor


def _sources(node: Node, axis: int) -> dict[int, int]:
    """The axis of each operand that runs in step with this one of the results.

    Other operands serve every place on it alike. There are none if the node works along it.
    """
    op, rank, size = node.op, len(node.outputs[0].shape), node.outputs[0].shape[axis]
    data = node.inputs[0]

    def in_step(places: Sequence[int], is_free: bool = True) -> dict[int, int]:
        return {n: axis for n in places if is_free and node.inputs[n].shape[axis] == size}

    every = range(len(node.inputs))
    if is_pointwise(node):
        return in_step(every)
    match op:
        case p.Transpose():
            return {0: op.order[axis]}
        case p.Reduce():
            kept = [n for n in range(len(data.shape)) if op.keep_dims or n not in op.axes]
            return {} if kept[axis] in op.axes else {0: kept[axis]}
        case p.Softmax() | p.CumSum() | p.TopK() | p.Concat():
            return in_step(every, axis != op.axis)
        case p.Normalization():
            return in_step(every, axis not in op.axes)
        case p.MatMul() if axis < rank - 2:
            return in_step(every)
        case p.MatMul() if axis == rank - 2:
            return {0: axis + op.transpose_left}
        case p.Attention() | p.GridSample():
            return in_step(every, axis == 0)
        case p.Convolution() | p.Deconvolution() | p.Pool() | p.Resize():
            return in_step([0], axis == 0)
        case p.Broadcast() | p.Pad():
            return in_step([0])
        case p.Quantize() | p.Dequantize():
            return in_step([0], axis != op.axis or not node.inputs[1].shape)
        case p.Slice():
            return in_step([0], op.steps[axis] == 1)
        case p.Gather(mode="elements"):
            return {1: axis} if axis == op.axis else in_step(every, data.shape[axis] == size)
        case p.Gather(mode="axis"):
            end = op.axis + len(node.inputs[1].shape)
            if op.axis <= axis < end:
                return {1: axis - op.axis}
            return {0: axis if axis < op.axis else axis - end + op.axis + 1}
    return {}


def _reshaped(at: _Batch, old: Tensor, new: Tensor) -> _Batch:
    elements = at.run * math.prod(map(int, old.shape[at.axis + 1 :]))
    for axis, size in enumerate(map(int, new.shape)):
        run, rest = divmod(elements, math.prod(map(int, new.shape[axis + 1 :])))
        if not rest and not size % (2 * run):
            return _Batch(axis, run)
    raise _SamplesMeet


def _halved(tensor: Tensor, at: _Batch) -> Tensor:
    shape = [int(size) // (2 if axis == at.axis else 1) for axis, size in enumerate(tensor.shape)]
    return replace(tensor, shape=tuple(shape))


def _parts(array: np.ndarray, at: _Batch) -> list[np.ndarray]:
    halves = np.arange(array.shape[at.axis]) // at.run % 2
    return [array.compress(halves == each, at.axis) for each in (0, 1)]


def _require(condition: bool) -> None:
    if not condition:
        raise _SamplesMeet
