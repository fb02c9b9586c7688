"""Finds the steps that the user names in `keep_in_tvm`."""

import difflib
import functools
import json
from collections.abc import Collection, Iterable, Sequence

from tvm_trt_runtime.errors import OptionsError

from ..lowering.reasons import Code, Reason
from ..passes.precision.rules import OP_PREFIX, matches
from .steps import Step


class Selection:
    """`source_ops` is the attribute `SOURCE_OPS`, which only an imported model has."""

    def __init__(self, patterns: Sequence[str], source_ops: str | None) -> None:
        self._patterns = patterns
        self._stored = source_ops

    @functools.cached_property
    def _source_ops(self) -> dict[str, list[str]]:
        return dict(json.loads(str(self._stored or "{}")))

    def source_ops(self, step: Step) -> Sequence[str]:
        """What the user's framework calls the op of the node that `step` comes from."""
        return self._source_ops.get(step.name, ())

    def all_source_ops(self) -> set[str]:
        return {op for ops in self._source_ops.values() for op in ops}

    def reason(self, step: Step, but_for: str | None = None) -> Reason | None:
        for pattern in self._patterns:
            if pattern != but_for and any(matches(pattern, each) for each in self._labels(step)):
                return Reason(f"keep_in_tvm has {pattern!r}", Code.KEPT, pattern)
        return None

    def check(self, steps: Iterable[Step]) -> None:
        """A misspelt name would leave a node with TensorRT, with no sign of it."""
        if self._patterns:
            known = {label for step in steps if step.op for label in self._labels(step)}
            require_matches("keep_in_tvm", self._patterns, known)

    def _labels(self, step: Step) -> list[str]:
        ops = [step.op, *self.source_ops(step)]
        return [step.name, *(f"{OP_PREFIX}{op}" for op in ops)]


def require_matches(option: str, patterns: Iterable[str], known: Collection[str]) -> None:
    for pattern in patterns:
        if pattern not in known and not any(matches(pattern, name) for name in known):
            near = ", ".join(map(repr, difflib.get_close_matches(pattern, sorted(known))))
            hint = f"; similar names are {near}" if near else ""
            raise OptionsError(f"{option} has {pattern!r}, which matches no node{hint}")
