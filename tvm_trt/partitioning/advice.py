"""What would bring each fallback to TensorRT, and how many partitions there would be then."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from tvm_trt_runtime.subgraph import TensorSpec

from ..lowering import reasons
from ..lowering.sizes import symbols_of
from ..report import Remedy
from ..report.text import NAMES_SHOWN
from .steps import Step

# Each count walks the whole model, so only the remedies for the most calls get one.
_MOST_COUNTS = 16

_KEPT = re.compile(r"keep_in_tvm has (.+)")
_LACKING_DTYPE = re.compile(r"TensorRT (?:has no|cannot cast to) ([a-z]+\d+\w*)$")
_NEEDS_FIXED_SIZE = re.compile(r"\b(dynamic|fixed)\b|\b(length|sizes)\b.*known only at run time")
_NEEDS_CONSTANT = re.compile(r"(.+) is known only at run time$")
_NEAREST_DTYPE = {"float64": "float32", "int16": "int32", "uint16": "int32"}

_BY_OPTION = {
    "min_partition_ops": "Lower min_partition_ops (--min-partition-ops).",
    "require_products": "Drop require_products (--require-products).",
}
_BY_REASON = {
    reasons.SIZE_DEPENDS_ON_DATA: "Give the result a fixed size, with a mask or a top-k.",
    reasons.FILTERS_BOXES: "Return boxes and scores, and filter them after the model.",
    reasons.RANDOM: "Draw the random numbers outside, and pass them as an input.",
    reasons.GRADIENT: "Export the forward pass alone.",
    reasons.MARKS_FOR_A_PASS: "Run the pass that takes the mark out, and partition after it.",
    reasons.PLACEMENT: "Remove the device annotation.",
    reasons.MEMORY: "Partition before TVM plans its memory.",
    reasons.EFFECT: "Remove the call from the model.",
    "reads these sizes": "Compute the size from the shapes of inputs, and not from data.",
    "is opaque": "Write it with graph ops, and partition before TVM lowers those to kernels.",
    "control flow": "Export the model with one branch, or compute both and select.",
    "builder refuses": "Write the call in another form, or try another version of TensorRT.",
}


class _Advice(NamedTuple):
    text: str
    can_count: bool = True


def remedies(
    groups: Sequence[Sequence[Step]],
    inputs: Sequence[TensorSpec],
    count_if_offloaded: Callable[[Collection[Step]], int],
) -> tuple[Remedy, ...]:
    """`groups` has the steps of each fallback. Those that need the same change share a remedy."""
    labels = {size for spec in inputs for size in spec.shape or () if isinstance(size, str)}
    by_dtype = _dtype_advice(groups)
    places: dict[_Advice, list[int]] = defaultdict(list)
    for place, group in enumerate(groups):
        places[_advise(group, labels, by_dtype)].append(place)
    steps = {
        key: {step for place in each for step in groups[place]} for key, each in places.items()
    }
    countable = sorted((key for key in steps if key.can_count), key=lambda key: -len(steps[key]))
    counts = {key: count_if_offloaded(steps[key]) for key in countable[:_MOST_COUNTS]}
    found = (Remedy(key.text, tuple(each), counts.get(key)) for key, each in places.items())
    return tuple(sorted(found, key=lambda each: (each.partitions is None, each.partitions)))


def _advise(group: Sequence[Step], labels: Collection[str], by_dtype: Mapping[str, str]) -> _Advice:
    op, reason = group[0].op, group[0].reason or ""
    if kept := _KEPT.match(reason):
        return _Advice(f"Drop {kept[1]} from keep_in_tvm (--keep-in-tvm).")
    for option, text in _BY_OPTION.items():
        if option in reason:
            return _Advice(text)
    if group[0].sent_back:
        return _Advice("Nothing of its own: it joins an engine once the ops beside it do.", False)
    for part, text in _BY_REASON.items():
        if part in reason:
            # The count assumes that the call itself is offloaded, which an `if` never is.
            return _Advice(text, op != "if")
    if lacking := _LACKING_DTYPE.match(reason):
        return _Advice(by_dtype[lacking[1]])
    if _NEEDS_FIXED_SIZE.search(reason) and (sized := _size_advice(group, labels)):
        return _Advice(sized)
    if needed := _NEEDS_CONSTANT.match(reason):
        return _Advice(f"Make {needed[1]} of {op} a constant of the model.")
    rule = f"a rule for it with @tvm_trt.rule({op!r}) (--rules FILE.py)"
    if "no rule" in reason or reason.startswith("TensorRT has"):
        return _Advice(f"Write it with other ops, or add {rule}.")
    return _Advice(f"Change the call so that its reason no longer holds, or write {rule}.")


def _size_advice(group: Sequence[Step], labels: Collection[str]) -> str | None:
    sizes = (size for step in group for value in step.operands for size in value.shape)
    names = sorted({symbol.name for symbol in symbols_of(sizes)})
    if flags := [f"--dim {shlex.quote(f'{name}=SIZE')}" for name in names if name in labels]:
        what = "its dynamic size" if len(flags) == 1 else "the dynamic size that it needs"
        return f"Fix {what}: {' or '.join(flags)}."
    if names:
        return f"Give a fixed size, by padding or a top-k, to {_quoted(names)}."
    return None


def _dtype_advice(groups: Sequence[Sequence[Step]]) -> dict[str, str]:
    """For each dtype that TensorRT lacks, advice that says where it enters the model."""
    lacking: dict[str, list[Step]] = defaultdict(list)
    for group in groups:
        if match := _LACKING_DTYPE.match(group[0].reason or ""):
            lacking[match[1]] += group
    advice = {}
    for dtype, steps in lacking.items():
        made = {value for step in steps for value in step.results}
        sources = []
        for step in steps:
            operands = [value for value in step.operands if value.dtype == dtype]
            outside = (value for value in operands if value not in made)
            sources += [v.weight.source if v.weight else v.name for v in outside]
            sources += [] if operands else [step.name]
        nearest = _NEAREST_DTYPE.get(dtype, "float32" if "float" in dtype else "int64")
        named = _quoted(filter(None, sources))
        where = f", which starts at {named}" if named else ""
        advice[dtype] = f"Use {nearest} in the place of {dtype}{where}."
    return advice


def _quoted(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - NAMES_SHOWN
    return ", ".join(map(repr, distinct[:NAMES_SHOWN])) + f" and {rest} more" * (rest > 0)
