"""Runs the passes over all regions, and carries from one to the next what their rules must know."""

from collections.abc import Sequence

from tvm_trt_runtime.ir.dataflow import Dataflow
from tvm_trt_runtime.ir.dtypes import FLOATS
from tvm_trt_runtime.ir.rewriter import run_passes

from ..lowering import Value
from ..options import Options
from ..passes.context import CompileContext
from ..passes.pipeline import PASSES
from ..passes.precision.hazards import deciding_tensors
from ..passes.precision.limits import Limits, peak
from ..report.precision import Precision, describe_precision, sizes_of
from .regions import Region
from .selection import require_matches
from .steps import Step

# Parts of the names of TVM's ops that pick by value, or that may: a kernel is opaque.
_DECIDING_OPS = ("unique", "sort", "topk", "suppression", "valid_counts", "call_")
# And of those that read their first operand at the positions in the others, or raise it to them.
_POSITIONED_OPS = ("roi_", "grid_sample", "crop_and_resize", "power")


def apply_passes(order: Sequence[Step | Region], options: Options) -> dict[Region, Precision]:
    """Rewrite each region's subgraph. Returns what the report says of its precision."""
    is_mixed = options.low_dtype or options.quantize
    limit = Limits.of(options.low_dtype or "float16").largest
    deciding = _deciding_values(order) if is_mixed else set()
    large: set[Value] = set()
    described: dict[Region, Precision] = {}
    labels: set[str] = set()
    for item in order:
        if isinstance(item, Step):
            labels.add(item.name)
            if is_mixed and any(v in large or _holds_fill(v, limit) for v in item.operands):
                large.update(value for value in item.results if "float" in value.dtype)
            continue
        context = CompileContext(
            options=options,
            large_inputs=[index for index, value in enumerate(item.inputs) if value in large],
            deciding_outputs=[index for index, v in enumerate(item.outputs) if v in deciding],
        )
        sizes = sizes_of(item.producers)
        item.subgraph, origins = run_passes(PASSES, item.subgraph, context)
        item.producers = {new: item.producers[old] for new, old in origins.items()}
        item.composites = dict(context.composites)
        large.update(item.outputs[index] for index in context.large_outputs)
        labels.update(context.labels, (step.name for step in item.steps))
        described[item] = describe_precision(
            item.subgraph, sizes, context.kept_fp32, context.not_quantized
        )
    # A misspelt name would leave a node in the wrong precision with no sign of it.
    for option in ("keep_fp32", "force_low"):
        require_matches(option, getattr(options, option), labels)
    return described


def _holds_fill(value: Value, limit: float) -> bool:
    return bool(value.weight and "float" in value.dtype and peak(value.weight.data) > limit)


def _deciding_values(order: Sequence[Step | Region]) -> set[Value]:
    """The values from which a later step or region picks an index or makes an integer."""
    found: set[Value] = set()
    for item in reversed(order):
        if isinstance(item, Region):
            subgraph = item.subgraph
            pairs = zip(subgraph.outputs, item.outputs, strict=True)
            tensors = deciding_tensors(Dataflow(subgraph), [t for t, v in pairs if v in found])
            found.update(
                v for t, v in zip(subgraph.inputs, item.inputs, strict=True) if t in tensors
            )
        elif _decides(item) or not found.isdisjoint(item.results):
            found.update(value for value in item.operands if "float" in value.dtype)
        elif any(part in (item.op or "") for part in _POSITIONED_OPS):
            found.update(item.operands[1:])
    return found


def _decides(step: Step) -> bool:
    if step.op is None or "shape" in step.op or "size" in step.op:
        return False
    gives_integers = any(value.dtype not in FLOATS | {"float64"} for value in step.results)
    return gives_integers or any(part in step.op for part in _DECIDING_OPS)
