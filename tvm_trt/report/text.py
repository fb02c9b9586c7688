"""The report as text for a terminal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tvm_trt_runtime.subgraph import TensorSpec
from tvm_trt_runtime.text import printable as printable

if TYPE_CHECKING:
    from .precision import Precision
    from .summary import Report

_NAMES_SHOWN = 3


def describe_tensor(spec: TensorSpec) -> str:
    shape = "..." if spec.shape is None else ", ".join(map(str, spec.shape))
    return printable(f"{spec.name}: {spec.dtype or '?'}[{shape}]")


def render(report: Report) -> str:
    count = len(report.partitions)
    lines = [
        f"{report.offloaded_ops} of {report.total_ops} ops run on TensorRT, "
        f"in {count} partition{'s' * (count != 1)}."
    ]
    for number, partition in enumerate(report.partitions):
        ops, megabytes = sum(partition.ops.values()), partition.weight_bytes / 1e6
        lines.append(
            f"Partition {number}: {ops} op{'s' * (ops != 1)}, {megabytes:.1f} MB of weights"
        )
        lines += [f"  in   {describe_tensor(spec)}" for spec in partition.inputs]
        lines += [f"  out  {describe_tensor(spec)}" for spec in partition.outputs]
        lines += _precision_lines(partition.precision)
    if report.fallbacks:
        lines.append("Left to TVM:")
    for fallback in report.fallbacks:
        names = _some(fallback.nodes)
        lines.append(printable(f"  {fallback.count} x {fallback.op} ({names}): {fallback.reason}"))
    return "\n".join(lines)


def _precision_lines(precision: Precision) -> list[str]:
    work, lines = precision.multiply_adds, []
    if (total := sum(work.values())) and (set(work) != {"float32"} or precision.kept_fp32):
        largest_first = sorted(work, key=work.__getitem__, reverse=True)
        shares = ", ".join(f"{work[dtype] / total:.1%} {dtype}" for dtype in largest_first)
        lines.append(f"  multiply-adds: {shares}")
    groups = {"in float32": precision.kept_fp32, "not quantized": precision.not_quantized}
    for state, reasons in groups.items():
        for reason, names in reasons.items():
            lines.append(printable(f"  {len(names)} {state} ({_some(names)}): {reason}"))
    return lines


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)
