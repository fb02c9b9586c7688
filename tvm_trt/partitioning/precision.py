"""Runs the passes over all regions, and carries from one to the next what their rules must know."""

from collections.abc import Sequence

from tvm_trt_runtime.dtypes import FLOATS
from tvm_trt_runtime.subgraph import Node
from tvm_trt_runtime.subgraph.dataflow import Dataflow
from tvm_trt_runtime.subgraph.rewriting import Rewritten

from ..lowering import Value
from ..lowering.constants import forbid_refit
from ..options import Options
from ..passes.analysis import Analysis
from ..passes.autocast import autocast
from ..passes.choice import choose_float32
from ..passes.fusion import fuse
from ..passes.gelu import match_gelu
from ..passes.hazards import deciding_tensors
from ..passes.layer_norm import match_layer_norm
from ..passes.limits import Limits, peak
from ..passes.precision_rules import labels
from ..passes.quantize import quantize
from ..passes.statistics import ObservedOptions, Statistics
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
    regions = [item for item in order if isinstance(item, Region)]
    sizes = {region: sizes_of(region.producers) for region in regions}
    for region in regions:
        rewritten, taken_in = fuse(region.subgraph, [match_layer_norm, match_gelu])
        _replace(region, rewritten)
        for weight in taken_in:
            forbid_refit(weight, "it became part of a layer norm or a GELU at compile time")
    if not (options.low_dtype or options.quantize):
        return {r: describe_precision(r.subgraph, sizes[r], {}, {}) for r in regions}
    _check_patterns(order, options)
    statistics = options.statistics if isinstance(options, ObservedOptions) else Statistics()
    limit = Limits.of(options.low_dtype or "float16").largest
    deciding = _deciding_values(order)
    large: set[Value] = set()

    def analyse(region: Region) -> Analysis:
        inputs = zip(region.subgraph.inputs, region.inputs, strict=True)
        outputs = zip(region.subgraph.outputs, region.outputs, strict=True)
        large_inputs = [tensor for tensor, value in inputs if value in large]
        deciding_outputs = [tensor for tensor, value in outputs if value in deciding]
        return Analysis(region.subgraph, options, statistics, large_inputs, deciding_outputs)

    described = {}
    for item in order:
        if isinstance(item, Step):
            if any(value in large or _holds_fill(value, limit) for value in item.operands):
                large.update(value for value in item.results if "float" in value.dtype)
            continue
        facts = analyse(item)
        kept = choose_float32(facts)
        unquantized: dict[Node, str] = {}
        if options.quantize:
            rewritten, unquantized = quantize(facts, kept)
            _replace(item, rewritten)
            facts = analyse(item)
            kept = choose_float32(facts)
        pairs = zip(item.subgraph.outputs, item.outputs, strict=True)
        large.update(value for tensor, value in pairs if tensor in facts.large)
        reasons = {}
        if options.low_dtype:
            rewritten = autocast(facts, kept)
            _replace(item, rewritten)
            remaining = set(rewritten.origins.values())
            reasons = {node: reason for node, reason in kept.items() if node in remaining}
        described[item] = describe_precision(item.subgraph, sizes[item], reasons, unquantized)
    return described


def _replace(region: Region, rewritten: Rewritten) -> None:
    region.subgraph = rewritten.subgraph
    region.producers = {new: region.producers[old] for new, old in rewritten.origins.items()}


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


def _check_patterns(order: Sequence[Step | Region], options: Options) -> None:
    """A misspelt name would leave a node in the wrong precision with no sign of it."""
    if not (options.keep_fp32 or options.force_low):
        return
    known: set[str] = set()
    for item in order:
        if isinstance(item, Region):
            known.update(label for node in item.subgraph.nodes for label in labels(node))
        known.update(step.name for step in (item.steps if isinstance(item, Region) else [item]))
    for option in ("keep_fp32", "force_low"):
        require_matches(option, getattr(options, option), known)
