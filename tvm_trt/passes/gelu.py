"""Finds a GELU that is written out. As one primitive it rounds once, and not at every step."""

import math

from tvm_trt_runtime.ir import Node, Tensor
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.dataflow import Dataflow, kind, scalar_of
from tvm_trt_runtime.ir.rewriter import Editor, rewrite

from .context import CompileContext, fused

# For each function in 0.5 * x * (1 + function(polynomial)): the activation, and the polynomial's
# coefficients by the power of x.
_FORMS: dict[str, tuple[p.ActivationKind, dict[int, float]]] = {
    "erf": ("gelu_erf", {1: math.sqrt(0.5)}),
    "tanh": ("gelu_tanh", {1: math.sqrt(2 / math.pi), 3: 0.044715 * math.sqrt(2 / math.pi)}),
}
# The rounding of a few float32 constants.
_TOLERANCE = 5e-7
_MAX_DEPTH = 6

# Coefficients by the powers of x and of the function's result.
Polynomial = dict[tuple[int, int], float]
_GELU: Polynomial = {(1, 0): 0.5, (1, 1): 0.5}


@rewrite(*_FORMS)
def fuse_gelu(editor: Editor[CompileContext], node: Node) -> Tensor | None:
    if kind(node) in _FORMS and (found := _gelu_around(editor, node)):
        editor.notes[found[0][-1]] = found
    return fused(editor, *editor.notes[node]) if node in editor.notes else None


def _gelu_around(
    flow: Dataflow, function: Node
) -> tuple[list[Node], p.Activation, list[Tensor]] | None:
    """Its nodes, of which the last gives its result, and what stands for them."""
    if [kind(user) for user in flow.users[function.outputs[0]]] not in (["add"], ["mul"]):
        return None
    activation, coefficients = _FORMS[kind(function)]
    wanted = {(power, 0): value for power, value in coefficients.items()}
    data = function.inputs[0]
    for _ in range(_MAX_DEPTH):
        if not (maker := flow.makers.get(data)):
            return None
        data = min(maker.inputs, key=lambda operand: operand.weight is not None)
        reader = _Reader(flow, data, function)
        if _equal(reader.polynomial(function.inputs[0]), wanted):
            break
    else:
        return None
    last = function
    for _ in range(_MAX_DEPTH):
        if len(users := flow.users[last.outputs[0]]) != 1:
            return None
        (last,) = users
        if _equal(reader.polynomial(last.outputs[0]), _GELU):
            return [*reader.nodes, last], p.Activation(activation), [data]
    return None


class _Reader:
    """Expands arithmetic, so that the order in which a model wrote it does not matter."""

    def __init__(self, flow: Dataflow, data: Tensor, function: Node) -> None:
        self._flow, self._data, self._function = flow, data, function
        self.nodes: dict[Node, None] = {}

    def polynomial(self, tensor: Tensor, depth: int = _MAX_DEPTH) -> Polynomial | None:
        if tensor is self._data:
            return {(1, 0): 1}
        if (number := scalar_of(tensor)) is not None:
            return {(0, 0): number}
        maker = self._flow.makers.get(tensor)
        if maker is self._function:
            self.nodes[self._function] = None
            return {(0, 1): 1}
        if not (depth and maker and kind(maker) in ("add", "mul", "div", "pow")):
            return None
        left, right = (self.polynomial(operand, depth - 1) for operand in maker.inputs)
        if left is None or right is None:
            return None
        self.nodes[maker] = None
        if kind(maker) == "add":
            return {term: left.get(term, 0) + right.get(term, 0) for term in {*left, *right}}
        if kind(maker) == "mul":
            return _product(left, right)
        number = scalar_of(maker.inputs[1])
        if kind(maker) == "div":
            return _product(left, {(0, 0): 1 / number}) if number else None
        return _product(left, _product(left, left)) if number == 3 else None


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for (a, b), first in left.items():
        for (c, d), second in right.items():
            result[a + c, b + d] = result.get((a + c, b + d), 0) + first * second
    return result


def _equal(found: Polynomial | None, wanted: Polynomial) -> bool:
    if found is None or found.keys() != wanted.keys():
        return False
    return all(math.isclose(found[term], wanted[term], rel_tol=_TOLERANCE) for term in wanted)
