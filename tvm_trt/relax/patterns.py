"""The pattern table for Relax. It follows from the rules."""

import atexit
import functools
from collections.abc import Mapping
from typing import Any

import tvm
from tvm import relax
from tvm.relax import dpl
from tvm.relax.backend import pattern_registry
from tvm.relax.transform import FusionPattern

from tvm_trt_runtime.errors import OptionsError

from ..lowering.reasons import MAY_DEPEND_ON_ANCESTORS
from ..partitioning.table import Chain, Request, Table, chains, pattern_name
from ..stubs import CODEGEN
from .functions import InliningReader
from .reader import ops_for_rules
from .rules import RULES

_COMPOSITES = chains(
    ("nn.conv1d", "nn.conv2d", "nn.conv3d", "matmul"),
    ("add",),
    ("nn.relu", "clip", "nn.gelu", "nn.silu"),
)
# TVM's matcher reads both operands of these.
_BINARY = ("add", "multiply", "divide")


def pattern_table(codegen: str = CODEGEN) -> list[Any]:
    return [_entry(codegen, chain) for chain in _all_chains()]


def register_patterns(codegen: str) -> None:
    """Call it again for new rules."""
    table = pattern_table(codegen)
    remove = functools.partial(pattern_registry._ffi_api.RemovePatterns, [e.name for e in table])
    remove()
    # TVM would free the checks after Python has ended, and crash.
    atexit.register(remove)
    # The registry gives the latest first.
    pattern_registry.register_patterns(table[::-1])


def table_for(mod: Any, request: Request) -> Table:
    if request.patterns is None:
        return Table(request, set(_all_chains()))
    known = {_entry(name, c): c for c in _all_chains() for name in {CODEGEN, request.codegen}}
    entries = list(map(_checked, request.patterns))
    own = {known[entry] for entry in entries if entry in known}
    others = [e for e in entries if e not in known or not all((op,) in own for op in known[e])]
    matched: set[Any] = set()

    def collecting(entry: Any) -> Any:
        def check(context: Any) -> bool:
            if entry.check is None or entry.check(context):
                matched.update(context.matched_bindings.values())
            return False

        return FusionPattern(entry.name, entry.pattern, entry.annotation_patterns, check)

    if others:
        relax.transform.FuseOpsByPattern(list(map(collecting, others)))(mod)
    return Table(request, own, matched)


def _all_chains() -> list[Chain]:
    return [*_COMPOSITES, *((op,) for op in sorted(RULES.rules.keys() & ops_for_rules()))]


def _checked(entry: Any) -> Any:
    if isinstance(entry, FusionPattern):
        return entry
    if not (isinstance(entry, tuple) and len(entry) > 1 and isinstance(entry[1], dpl.DFPattern)):
        raise OptionsError(f"patterns has {entry!r:.80}, expected a FusionPattern")
    return FusionPattern(*entry)


@functools.cache
def _entry(codegen: str, chain: Chain) -> Any:
    operands: list[Any] = []
    for op in chain:
        operands += [dpl.wildcard() for _ in range(len(operands), 2 * (op in _BINARY))]
        pattern = dpl.is_op(f"relax.{op}")(*operands, varg_default_wildcard=True)
        operands = [pattern]
    return FusionPattern(pattern_name(codegen, chain), pattern, {}, _check)


def _check(context: Any) -> bool:
    """Whether the rules lower the matched calls, and only the last one's result leaves them."""
    matched = dict(context.matched_bindings.items())
    (root,) = (name for name, expr in matched.items() if expr.same_as(context.matched_expr))
    users = (user for name in matched.keys() - {root} for user in context.var_usages[name])
    if not all(user in matched for user in users):
        return False
    codes = _refusals(root, matched, matched)
    if codes & MAY_DEPEND_ON_ANCESTORS:
        everything = {name: expr for expr, name in context.value_to_bound_var.items()}
        codes = _refusals(
            root, matched, {n: e for n, e in everything.items() if _has_rule(e)} | matched
        )
    return not codes


def _refusals(root: Any, matched: Mapping[Any, Any], values: Mapping[Any, Any]) -> set[Any]:
    """Why TVM would run the `matched` bindings, if it hands over all that is not in `values`."""
    reader, pending = InliningReader(), [root]
    while pending:
        used = relax.analysis.free_vars(values[pending[-1]])
        if unread := [name for name in used if name in values and name not in reader.bindings]:
            pending += unread
        elif (name := pending.pop()) not in reader.bindings:
            reader.read(relax.VarBinding(name, values[name]))
    return {step.code for step in reader.steps if step.reason and step.source.var in matched}


def _has_rule(expr: Any) -> bool:
    is_op = isinstance(expr, relax.Call) and isinstance(expr.op, tvm.ir.Op)
    return is_op and expr.op.name.removeprefix("relax.") in RULES.rules
