"""Decides which of a model's named weights can be replaced once it is compiled."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from tvm_trt_runtime.format.bundle import WeightSpec
from tvm_trt_runtime.format.weight_transforms import can_replay
from tvm_trt_runtime.ir import Subgraph, Weight
from tvm_trt_runtime.ir.dtypes import FLOATS

from ..lowering.constants import USED_BY_TVM, refit_refusal
from .steps import Step


def describe_weights(
    originals: Iterable[Weight],
    steps: Iterable[Step],
    subgraphs: Sequence[Subgraph],
    held_by_tvm: Collection[str],
    read_by_importer: Collection[str] = (),
) -> dict[str, WeightSpec]:
    """`originals` are the weights as the front end read them, once or several times each."""
    read = _by_name(originals)
    stored = _by_name(weight for subgraph in subgraphs for weight in subgraph.weights())
    operands = (value for step in steps if step.producers for value in step.operands)
    uses = Counter(value.weight.source for value in operands if value.weight)
    specs = {}
    for name, (first, *others) in read.items():
        reason = USED_BY_TVM if name in held_by_tvm else _refusal(first, others, stored[name])
        if reason is None and name in read_by_importer:
            reason = "it was read at compile time, by the importer"
        if reason is None and first.data.size == 1 and uses[name] > 1:
            # The fusion of a layer norm takes in its epsilon and exponent, whatever their rank.
            reason = "it is one number with several uses, of which some may be compiled in"
        key = first.key if reason else None
        specs[name] = WeightSpec(first.data.dtype.name, first.data.shape, reason, key)
    return specs


def _by_name(weights: Iterable[Weight]) -> dict[str, list[Weight]]:
    found = defaultdict(list)
    for weight in weights:
        if weight.source:
            found[weight.source].append(weight)
    return found


def _refusal(first: Weight, others: Sequence[Weight], stored: Sequence[Weight]) -> str | None:
    if reason := next(filter(None, map(refit_refusal, [first, *others])), None):
        return reason
    if not all(_is_same(first, other) for other in others):
        return "several constants have that name"
    # Rules and importers look at the values of these, to choose layers and their attributes.
    if first.data.dtype.name not in FLOATS | {"float64"}:
        return "it holds indices, sizes or quantized values, on which the engine may be specialised"
    if not first.data.ndim:
        return "it is a scalar, which may have become an attribute of a layer"
    if not stored:
        return "no engine holds it"
    transforms = [transform for weight in stored for transform in weight.transforms]
    if any(transform.startswith(("quantize", "smooth")) for transform in transforms):
        return "it was quantized"
    for transform in transforms:
        if not can_replay(transform):
            return f"it was changed at compile time ({transform})"
    return None


def _is_same(left: Weight, right: Weight) -> bool:
    if left.data.shape != right.data.shape:
        return False
    return left.data.ctypes.data == right.data.ctypes.data or left.key == right.key
