"""Finds a layer norm that is written out. As one primitive its statistics are float32."""

import numpy as np

from tvm_trt_runtime.dtypes import to_numpy
from tvm_trt_runtime.subgraph import Node
from tvm_trt_runtime.subgraph import primitives as p
from tvm_trt_runtime.subgraph.dataflow import Dataflow, kind, scalar_of
from tvm_trt_runtime.subgraph.rewriting import constant

from .fusion import Fusion, computed_operand


def match_layer_norm(flow: Dataflow, division: Node) -> Fusion | None:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, around its division."""
    if kind(division) != "div":
        return None
    centred, deviation = division.inputs
    # From the deviation back to the centred data: root, epsilon, mean, square.
    chain: list[Node] = []
    tensor = deviation
    while len(chain) < 4 and (maker := flow.makers.get(tensor)):
        chain.append(maker)
        tensor = computed_operand(maker)
    centring = flow.makers.get(centred)
    if len(chain) < 4 or tensor is not centred or not centring or kind(centring) != "sub":
        return None
    root, shift, variance, square = chain
    data, mean = centring.inputs[0], flow.makers.get(centring.inputs[1])
    epsilons = [x for x in map(scalar_of, shift.inputs) if x is not None and 0 <= x < np.inf]
    if not (kind(root) == "sqrt" and kind(shift) == "add" and epsilons and _is_square(square)):
        return None
    if not (mean and _is_mean(mean) and mean.inputs == (data,) and variance.op == mean.op):
        return None
    assert isinstance(mean.op, p.Reduce)
    axes, rank = mean.op.axes, len(data.shape)
    extents = [size for size in data.shape[axes[0] :] if isinstance(size, int) and size]
    if not axes[0] or len(axes) != len(extents) or axes != tuple(range(axes[0], rank)):
        return None
    shape = (1,) * axes[0] + tuple(extents)
    nodes, parameters = [mean, centring, *chain[::-1], division], []
    for function, neutral in (("mul", 1), ("add", 0)):
        parameter = constant(np.full(shape, neutral, to_numpy(data.dtype)))
        result = nodes[-1].outputs[0]
        users = flow.users[result]
        if len(users) == 1 and result not in flow.outputs and kind(users[0]) == function:
            for operand in users[0].inputs:
                if operand.weight and operand.shape == shape:
                    parameter = operand
                    nodes.append(users[0])
        parameters.append(parameter)
    return Fusion(nodes, p.Normalization(axes, epsilons[0]), (data, *parameters))


def _is_mean(node: Node) -> bool:
    return isinstance(node.op, p.Reduce) and node.op.kind == "mean" and node.op.keep_dims


def _is_square(node: Node) -> bool:
    if kind(node) == "pow":
        return scalar_of(node.inputs[1]) == 2
    return kind(node) == "mul" and node.inputs[0] is node.inputs[1]
