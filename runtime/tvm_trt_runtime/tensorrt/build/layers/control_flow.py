"""Loops."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....ir import Node, Subgraph, Tensor
from ....ir import primitives as p
from ....ir.dataflow import Dataflow, is_view
from ...api import trt
from ..workarounds.small_networks import is_shallow_matmul
from .context import NetworkContext, layer


@layer(p.Loop)
def loop(net: NetworkContext, op: p.Loop, count: Tensor, *operands: Tensor) -> list[Any]:
    (body,), added = op.bodies, net.network.add_loop()
    index, *params = body.inputs
    for tensor, operand in zip(params, operands, strict=True):
        net.stand_for(tensor, operand)
    counter = added.add_recurrence(net.constant(np.array(0, np.int64)))
    net[index] = counter.get_output(0)
    counter.set_input(1, net.binary("SUM", net[index], net.constant(np.array(1, np.int64))))
    recurrences = [added.add_recurrence(net[each]) for each in operands[: op.carried]]
    for tensor, recurrence in zip(params, recurrences, strict=False):
        net[tensor] = recurrence.get_output(0)
    sliced = []
    if op.stops_early:
        going = net.binary("AND", net[params[0]], net.binary("LESS", net[index], net[count]))
        added.add_trip_limit(going, trt.TripLimit.WHILE)
    elif any(map(is_shallow_matmul, body.nodes)):
        # TensorRT-RTX 1.6 unrolls a counted loop, which would chain them, but none with a
        # condition. With an iterator over a cast, such a loop never got its kernels either.
        added.add_trip_limit(net.binary("LESS", net[index], net[count]), trt.TripLimit.WHILE)
    else:
        added.add_trip_limit(net[count], trt.TripLimit.COUNT)
        sliced = [
            node
            for node in body.nodes
            if _iterates(node, index, params[op.carried :]) and _is_safe(node, body)
        ]
    for node in sliced:
        assert isinstance(node.op, p.Gather)
        net[node.outputs[0]] = added.add_iterator(net[node.inputs[0]], node.op.axis).get_output(0)
    results = _results(net, body, [node for node in body.nodes if node not in sliced])
    outputs = []
    for recurrence, result in zip(recurrences, results, strict=False):
        recurrence.set_input(1, result)
        outputs.append(added.add_loop_output(recurrence.get_output(0), trt.LoopOutput.LAST_VALUE))
    for result in results[op.carried :]:
        outputs.append(added.add_loop_output(result, trt.LoopOutput.CONCATENATE))
        outputs[-1].set_input(1, net[count])
    return [each.get_output(0) for each in outputs]


def _iterates(node: Node, index: Tensor, invariants: Sequence[Tensor]) -> bool:
    """Whether it takes the step's own slice of a tensor, which an iterator does with no copy."""
    is_lookup = isinstance(node.op, p.Gather) and node.op.mode == "axis"
    return is_lookup and node.inputs[1] is index and node.inputs[0] in invariants


def _is_safe(lookup: Node, body: Subgraph) -> bool:
    """TensorRT-RTX 1.6 fails to build many loops in which an iterator's slice is cast."""
    flow = Dataflow(body)
    casts = (node.inputs[0] for node in body.nodes if isinstance(node.op, p.Cast))
    return all(flow.origin(each, is_view) is not lookup.outputs[0] for each in casts)


def _results(net: NetworkContext, body: Subgraph, nodes: Sequence[Node]) -> list[Any]:
    for node in nodes:
        net.add(node)
    results = [net.network.add_identity(net[tensor]).get_output(0) for tensor in body.outputs]
    # Once a recurrence is closed, TensorRT-RTX 1.6 cannot infer a dtype that it has not yet.
    _ = [result.dtype for result in results]
    return results
