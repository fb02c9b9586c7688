"""Rewrites a subgraph in the low type, but for the nodes that were chosen to stay in float32."""

from collections.abc import Collection

import numpy as np

from tvm_trt_runtime.dtypes import to_numpy
from tvm_trt_runtime.subgraph import Node, Tensor
from tvm_trt_runtime.subgraph import primitives as p
from tvm_trt_runtime.subgraph.dataflow import floats
from tvm_trt_runtime.subgraph.rewriting import Rewriter, Rewritten, constant

from .analysis import Analysis
from .attention import attention_products
from .choice import is_float32


def autocast(facts: Analysis, kept: Collection[Node]) -> Rewritten:
    return _Caster(facts, kept).run()


class _Caster:
    """Makes each tensor in each dtype once, when a node first asks for it."""

    def __init__(self, facts: Analysis, kept: Collection[Node]) -> None:
        self._facts, self._kept, self._flow = facts, kept, facts.flow
        self._low = facts.limits.dtype
        self._rewriter = Rewriter(self._flow.subgraph)
        self._attention = attention_products(self._flow)
        self._given = self._flow.downstream(floats(self._flow.subgraph.inputs), lambda node: True)
        # The new tensors that stand for an old one. All others are cast from the first.
        self._forms: dict[Tensor, dict[str, Tensor]] = {}
        self._saturated: dict[Tensor, Tensor] = {}

    def run(self) -> Rewritten:
        subgraph = self._flow.subgraph
        for node in subgraph.nodes:
            if isinstance(node.op, p.Cast):
                self._cast(node, node.op.to)
            elif isinstance(node.op, p.Shape):
                self._copy(node, [self._first(node.inputs[0])])
            elif node in self._kept:
                self._copy(node, [self._as(each, each.dtype, node) for each in node.inputs])
            elif self._accumulates_in_float32(node):
                self._widened_product(node)
            else:
                operands = [self._lowered(each, node) for each in node.inputs]
                self._copy(node, operands, self._low if is_float32(node) else "float32")
        makers = self._flow.makers
        return self._rewriter.finish(
            [self._as(t, t.dtype, makers[t]) if t in makers else t for t in subgraph.outputs]
        )

    def _accumulates_in_float32(self, node: Node) -> bool:
        """Convolutions and attention are left without casts, in the forms that TensorRT fuses."""
        result = node.outputs[0]
        if not isinstance(node.op, p.MatMul) or result.dtype not in ("float32", self._low):
            return False
        if result in self._facts.deciding:
            return True
        return self._facts.options.fp32_accumulation and node not in self._attention

    def _copy(self, node: Node, operands: list[Tensor], float32_as: str = "float32") -> None:
        results = []
        for old in node.outputs:
            new = Tensor(
                float32_as if old.dtype == "float32" else old.dtype, old.shape, None, old.name
            )
            self._forms[old] = {new.dtype: new}
            results.append(new)
        self._rewriter.add(node, Node(node.op, tuple(operands), tuple(results), node.sources))

    def _cast(self, node: Node, dtype: str) -> None:
        source, result = node.inputs[0], node.outputs[0]
        if dtype == self._low and source.dtype == "float32":
            self._forms[result] = {dtype: self._as(source, dtype, node)}
            return
        forms = self._forms.get(source, {source.dtype: source})
        operand = forms.get(source.dtype)
        if operand is None:
            is_held_low = self._low in forms
            operand = forms[self._low] if is_held_low else self._as(source, source.dtype, node)
        if dtype == "float32":
            # Users cast from the operand to the type that they need.
            self._forms[result] = {operand.dtype: operand}
        else:
            self._copy(node, [operand])

    def _widened_product(self, node: Node) -> None:
        """TensorRT makes one kernel of two casts up, a product and a cast down.

        It does so only if all three casts are there, and no other node shares one.
        """
        operands = [self._lowered(each, node) for each in node.inputs]
        wide = tuple(self._emit_cast(each, "float32", node) for each in operands)
        result = node.outputs[0]
        total = Tensor("float32", result.shape, name=result.name)
        self._rewriter.add(node, Node(node.op, wide, (total,), node.sources))
        self._forms[result] = {self._low: self._emit_cast(total, self._low, node)}
        if result.dtype == "float32" and result in self._facts.deciding:
            self._forms[result]["float32"] = total

    def _lowered(self, tensor: Tensor, user: Node) -> Tensor:
        if tensor.dtype != "float32":
            return self._as(tensor, tensor.dtype, user)
        may_be_large = tensor in self._facts.large or tensor in self._given
        if tensor is self._facts.masks.get(user) and may_be_large:
            if tensor not in self._saturated:
                self._saturated[tensor] = self._saturate(tensor, user)
            return self._saturated[tensor]
        return self._as(tensor, self._low, user)

    def _saturate(self, mask: Tensor, user: Node) -> Tensor:
        """A finite mask stays finite, so that a row that is all masked gives no NaN."""
        limit, emit = self._facts.limits.largest, self._rewriter.emit
        if weight := mask.weight:
            data = np.where(np.isinf(weight.data), weight.data, weight.data.clip(-limit, limit))
            transforms = f"saturate {limit:g}", f"cast {self._low}"
            return constant(data.astype(to_numpy(self._low)), weight, *transforms)
        maker = self._flow.makers.get(mask)
        if maker and isinstance(maker.op, p.Select) and all(t.weight for t in maker.inputs[1:]):
            # A choice between constants needs no work at run time, beyond the choice.
            condition = self._as(maker.inputs[0], "bool", user)
            choices = (self._saturate(each, user) for each in maker.inputs[1:])
            result = Tensor(self._low, mask.shape)
            self._rewriter.add(user, Node(maker.op, (condition, *choices), (result,), user.sources))
            return result
        wide = self._as(mask, "float32", user)
        clipped = emit(user, p.Activation("clip", -limit, limit), [wide], "float32")
        is_infinite = emit(user, p.Unary("isinf"), [wide], "bool")
        chosen = emit(user, p.Select(), [is_infinite, wide, clipped], "float32")
        return self._emit_cast(chosen, self._low, user)

    def _first(self, tensor: Tensor) -> Tensor:
        return next(iter(self._forms.setdefault(tensor, {tensor.dtype: tensor}).values()))

    def _as(self, tensor: Tensor, dtype: str, user: Node) -> Tensor:
        first, forms = self._first(tensor), self._forms[tensor]
        if dtype in forms:
            return forms[dtype]
        if first.weight and dtype == self._low:
            with np.errstate(over="ignore"):
                data = first.weight.data.astype(to_numpy(dtype))
            forms[dtype] = constant(data, first.weight, f"cast {dtype}")
        else:
            forms[dtype] = self._emit_cast(first, dtype, user)
        return forms[dtype]

    def _emit_cast(self, tensor: Tensor, dtype: str, user: Node) -> Tensor:
        return self._rewriter.emit(user, p.Cast(dtype), [tensor], dtype, tensor.name)
