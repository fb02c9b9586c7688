"""What `verify` found, as data and as text."""

from dataclasses import dataclass

import numpy as np

from tvm_trt_runtime.text import printable

from ..options import Options


@dataclass(frozen=True)
class Range:
    """The least and greatest finite values of a tensor, and how many others it has."""

    min: float
    max: float
    not_finite: int

    @staticmethod
    def of(array: np.ndarray) -> "Range":
        values = np.asarray(array, np.float64)
        finite = values[np.isfinite(values)]
        low, high = (finite.min(), finite.max()) if finite.size else (np.nan, np.nan)
        return Range(float(low), float(high), values.size - finite.size)

    def __str__(self) -> str:
        parts = [f"{self.min:.4g} to {self.max:.4g}"] * (not np.isnan(self.min))
        parts += [f"{self.not_finite} infinite or NaN"] * bool(self.not_finite)
        return ", and ".join(parts) or "empty"


@dataclass(frozen=True)
class Divergence:
    """The first node whose error reaches an output. A fused one has several names."""

    nodes: tuple[str, ...]
    op: str
    error: float
    # The ranges of its operands and of its result in float32, and of its result as compiled.
    operands: tuple[Range, ...]
    expected: Range
    actual: Range

    def lines(self) -> list[str]:
        return [
            f"First node that diverges: {', '.join(self.nodes)} ({self.op}), by {self.error:.1e}",
            *(f"  operand in float32  {each}" for each in self.operands),
            f"  result in float32   {self.expected}",
            f"  result as compiled  {self.actual}",
        ]


@dataclass(frozen=True)
class Verification:
    """`errors` has each output's worst error. `fixed` are options with which the model passes."""

    original: str
    executor: str
    tolerance: float
    errors: dict[str, float]
    divergence: Divergence | None = None
    fixed: Options | None = None
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return all(error <= self.tolerance for error in self.errors.values())

    def __str__(self) -> str:
        verdict = "matches" if self.passed else "does not match"
        lines = [
            f"The compiled model ({self.executor}) {verdict} {self.original} "
            f"within {self.tolerance:g}."
        ]
        for name, error in self.errors.items():
            lines.append(f"  {name}: error {error:.1e}" + ", too large" * (error > self.tolerance))
        lines += self.divergence.lines() if self.divergence else []
        return "\n".join(map(printable, [*lines, *self.notes]))
