"""Relay's expressions, for the formulas that both ONNX importers use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tvm import relay

from ...lowering.operators import Operators


@dataclass(frozen=True, eq=False)
class Tensor(Operators):
    expr: Any
    # That of the numbers which it meets. Inferring it would walk the whole graph each time.
    dtype: str = "float32"

    def compute(self, op: str, *others: Tensor) -> Tensor:
        operands = (self, *others)
        return Tensor(getattr(relay, op)(*(each.expr for each in operands)), operands[-1].dtype)

    def like(self, other: Any) -> Tensor:
        if isinstance(other, Tensor):
            return other
        return Tensor(relay.const(other, self.dtype), self.dtype)

    def clamp(self, low: float, high: float) -> Tensor:
        return Tensor(relay.clip(self.expr, low, high), self.dtype)
