"""Finds the steps that the user names in `keep_in_tvm`."""

import difflib
import json
from collections.abc import Collection, Iterable, Sequence

from tvm_trt_runtime.errors import OptionsError

from ..passes.precision_rules import OP_PREFIX, matches
from .steps import Step


class Selection:
    """`source_ops` is the attribute `SOURCE_OPS`, which only an imported model has."""

    def __init__(self, patterns: Sequence[str], source_ops: str | None) -> None:
        self._patterns = patterns
        self._source_ops = json.loads(str(source_ops)) if patterns and source_ops else {}

    def reason(self, step: Step) -> str | None:
        for pattern in self._patterns:
            if any(matches(pattern, label) for label in self._labels(step)):
                return f"keep_in_tvm has {pattern!r}"
        return None

    def check(self, steps: Iterable[Step]) -> None:
        """A misspelt name would leave a node with TensorRT, with no sign of it."""
        if self._patterns:
            known = {label for step in steps if step.op for label in self._labels(step)}
            require_matches("keep_in_tvm", self._patterns, known)

    def _labels(self, step: Step) -> list[str]:
        ops = [step.op, *self._source_ops.get(step.name, ())]
        return [step.name, *(f"{OP_PREFIX}{op}" for op in ops)]


def require_matches(option: str, patterns: Iterable[str], known: Collection[str]) -> None:
    for pattern in patterns:
        if pattern not in known and not any(matches(pattern, name) for name in known):
            near = ", ".join(map(repr, difflib.get_close_matches(pattern, sorted(known))))
            hint = f"; similar names are {near}" if near else ""
            raise OptionsError(f"{option} has {pattern!r}, which matches no node{hint}")
