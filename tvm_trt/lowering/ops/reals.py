"""Float32 tensors with Python's operators, so that formulas over coordinates read as formulas."""

from __future__ import annotations

from dataclasses import dataclass

from tvm_trt_runtime.ir import primitives as p

from ..builder import GraphBuilder
from ..sizes import Dim
from ..values import Value


@dataclass(frozen=True)
class Real:
    graph: GraphBuilder
    value: Value

    @classmethod
    def of(cls, graph: GraphBuilder, source: Value | Dim | float) -> Real:
        if isinstance(source, Value):
            return cls(graph, graph.cast(source, "float32"))
        return cls(graph, graph.scalar(source, "float32"))

    def apply(self, kind: p.UnaryKind) -> Real:
        return Real(self.graph, self.graph.unary(kind, self.value))

    def combine(self, kind: p.BinaryKind, other: Number) -> Real:
        return Real(self.graph, self.graph.binary(kind, self.value, self._lift(other).value))

    def clipped(self, last: Dim) -> Real:
        """Limited to the range from 0 to `last`."""
        return self.combine("min", last).combine("max", 0)

    def is_outside(self, last: Dim) -> Value:
        """True below 0 and above `last`."""
        below, above = self.combine("less", 0), self.combine("greater", last)
        return self.graph.binary("or", below.value, above.value)

    def zero_where(self, condition: Value) -> Real:
        return Real(self.graph, self.graph.select(condition, 0, self.value))

    def __add__(self, other: Number) -> Real:
        return self.combine("add", other)

    def __sub__(self, other: Number) -> Real:
        return self.combine("sub", other)

    def __rsub__(self, other: float) -> Real:
        return self._lift(other) - self

    def __mul__(self, other: Number) -> Real:
        return self.combine("mul", other)

    def __truediv__(self, other: Number) -> Real:
        return self.combine("div", other)

    def _lift(self, other: Number) -> Real:
        return other if isinstance(other, Real) else Real.of(self.graph, other)


Number = Real | Dim | float
