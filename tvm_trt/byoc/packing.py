"""The codegen's work: from the functions that are marked for it, one container of subgraphs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from tvm_trt_runtime import __version__
from tvm_trt_runtime.buckets import stored_buckets
from tvm_trt_runtime.errors import BuildError
from tvm_trt_runtime.format.bundle import Bundle, Manifest
from tvm_trt_runtime.format.container import HEADER_SIZE
from tvm_trt_runtime.ir import Subgraph
from tvm_trt_runtime.ir.sizes import Symbol

from ..lowering import Unsupported, Value
from ..lowering.builder import check_representable
from ..lowering.extract import extract
from ..options import Options
from ..partitioning import Region, Step
from ..partitioning.passes import apply_passes
from ..report import Partition, Report, summarize

# These need what only the pass has: samples, and the names of nodes and weights.
_OPTIONS_OF_THE_PASS = ("quantize", "strip_weights", "keep_fp32", "force_low")
_CHANGED = "its partition was changed after partition_for_tensorrt"

# `tvm_trt.compat` adds one, for the settings that come with TVM's build.
ADJUSTMENTS: list[Callable[[np.ndarray], np.ndarray]] = []


class Body(NamedTuple):
    """A function, lowered by the rules. An output that TVM would have to compute is None."""

    inputs: Sequence[Value | None]
    steps: Sequence[Step]
    outputs: Sequence[Value | None]


@dataclass(frozen=True)
class Marked:
    symbol: str
    read: Callable[[], Body]
    # What our pass left on it, if that has seen it. Only its own partitions have a number.
    container: np.ndarray | None = None
    number: int | None = None
    is_unchanged: bool = False


def as_array(bundle: Bundle) -> np.ndarray:
    return np.frombuffer(bytearray().join(bundle.write()), np.uint8)


def pack(
    frontend: Literal["relax", "relay"], functions: Sequence[Marked]
) -> tuple[np.ndarray, dict[str, int]]:
    """The container, and each symbol's subgraph in it. The pass's work is reused where it holds."""
    container = next((f.container for f in functions if f.container is not None), None)
    known = {
        f.symbol: f.number
        for f in functions
        if f.number is not None and _is_same(f.container, container)
    }
    numbers = {f.symbol: known[f.symbol] for f in functions if f.is_unchanged and f.symbol in known}
    if container is None or len(numbers) < len(functions):
        bundle = _empty(frontend) if container is None else Bundle.read(container.data)
        for function in (each for each in functions if each.symbol not in numbers):
            number = known.get(function.symbol)
            if number is None or number in numbers.values():
                number = len(bundle.subgraphs)
            bundle, numbers[function.symbol] = _with_function(bundle, number, function), number
        container = as_array(bundle)
    for adjust in ADJUSTMENTS:
        container = adjust(container)
    return container, numbers


def _is_same(left: np.ndarray | None, right: np.ndarray | None) -> bool:
    """The header has a checksum of the rest."""
    if left is None or right is None:
        return False
    return np.array_equal(left[:HEADER_SIZE], right[:HEADER_SIZE])


def _empty(frontend: Literal["relax", "relay"]) -> Bundle:
    """A codegen is shown nothing of the main function."""
    options, report = Options().to_dict(), Report(0, 0, (), ()).to_dict()
    manifest = Manifest(f"tvm_trt {__version__}", frontend, (), (), {}, options, report)
    return Bundle(replace(manifest, describes_main=False), ())


def _with_function(bundle: Bundle, number: int, function: Marked) -> Bundle:
    manifest, report = bundle.manifest, Report.from_dict(bundle.manifest.report)
    kept = manifest.options.keys() & {"precision", "fp32_accumulation", "tf32"}
    options = Options(**{name: manifest.options[name] for name in kept})
    options = replace(options, buckets=stored_buckets(manifest.options))
    try:
        subgraph, described = _converted(function.read(), options)
    except Unsupported as refusal:
        raise BuildError(f"{function.symbol} cannot run on TensorRT: {refusal}") from None
    if number < len(bundle.subgraphs):
        old = bundle.subgraphs[number]
        if lost := [name for name in _OPTIONS_OF_THE_PASS if manifest.options[name]]:
            raise BuildError(
                f"the body of {function.symbol} was changed after partition_for_tensorrt, so "
                f"{lost[0]} cannot be applied to it. Make the change first, and then partition."
            )
        subgraph = _with_bounds_of(old, subgraph)
        names = manifest.weights.keys() & {weight.source for weight in old.weights()}
        fixed = {name: replace(manifest.weights[name], refusal=_CHANGED) for name in names if name}
        manifest = replace(manifest, weights=manifest.weights | fixed)
    else:
        added = sum(described.ops.values())
        counts = report.total_ops + added, report.offloaded_ops + added
        report = replace(report, total_ops=counts[0], offloaded_ops=counts[1])
    partitions = (*report.partitions[:number], described, *report.partitions[number + 1 :])
    subgraphs = (*bundle.subgraphs[:number], subgraph, *bundle.subgraphs[number + 1 :])
    manifest = replace(manifest, report=replace(report, partitions=partitions).to_dict())
    return replace(bundle, manifest=manifest, subgraphs=subgraphs)


def _converted(body: Body, options: Options) -> tuple[Subgraph, Partition]:
    if refused := next((step for step in body.steps if step.reason and step.op), None):
        raise Unsupported(f"{refused.op} (node {refused.name!r}): {refused.reason}")
    inputs, outputs = tuple(filter(None, body.inputs)), tuple(filter(None, body.outputs))
    if len(inputs) + len(outputs) < len(body.inputs) + len(body.outputs) or not outputs:
        raise Unsupported("a parameter or a result is not a tensor of known rank and dtype")
    for value in (*inputs, *outputs):
        check_representable(value)

    def no_carrier(size: Symbol) -> Value:
        raise Unsupported(f"no parameter has the size {size}")

    cut = extract(outputs, lambda _: False, no_carrier, inputs)
    if len(cut.inputs) > len(inputs):
        raise Unsupported(f"{cut.inputs[-1].name!r} is neither a parameter nor the result of an op")
    region = Region(list(body.steps), inputs, outputs, cut.subgraph, cut.producers)
    (described,) = summarize([], apply_passes([region], options), None, options.buckets).partitions
    # Only the pass can tell which weights may be replaced by name.
    for weight in region.subgraph.weights():
        weight.source = None
    return region.subgraph, described


def _with_bounds_of(old: Subgraph, new: Subgraph) -> Subgraph:
    """A function's types do not hold the optimization profile."""
    bounds = {
        label: old.bounds[earlier]
        for before, after in zip(old.inputs, new.inputs, strict=False)
        for earlier, label in zip(before.shape, after.shape, strict=False)
        if isinstance(label, str) and isinstance(earlier, str) and earlier in old.bounds
    }
    return replace(new, bounds=bounds)
