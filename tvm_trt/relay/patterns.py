"""The pattern table for Relay, and the ops' annotations. Both follow from the rules."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import tvm
from tvm import relay
from tvm.relay import dataflow_pattern as dfp
from tvm.relay.op.contrib.register import register_pattern_table

from tvm_trt_runtime.errors import OptionsError

from ..lowering.reasons import MAY_DEPEND_ON_ANCESTORS
from ..partitioning.table import Chain, Request, Table, chains, pattern_name
from ..stubs import CODEGEN
from .expressions import op_name
from .functions import Evaluator, supplied
from .reader import ops_for_rules
from .rules import RULES
from .type_relations import wait_for_operand_types

_COMPOSITES = chains(
    ("nn.conv1d", "nn.conv2d", "nn.conv3d", "nn.dense"),
    ("nn.bias_add", "add"),
    ("nn.relu", "clip"),
)
# Their other results are for training. TVM's passes may cut a region where it takes a tuple apart.
_FIRST_RESULT_COUNTS = ("nn.batch_norm", "nn.dropout")
# Above that of an annotation of TVM's own.
_LEVEL = 11


def pattern_table(codegen: str = CODEGEN) -> list[Any]:
    return [_entry(codegen, chain) for chain in _all_chains()]


def register_patterns(codegen: str) -> None:
    """Call it again for new rules."""
    register_pattern_table(codegen, functools.partial(pattern_table, codegen))
    for op in RULES.rules.keys() & ops_for_rules():
        tvm.ir.Op.get(op).reset_attr(f"target.{codegen}")
        tvm.ir.register_op_attr(op, f"target.{codegen}", _check_of((op,)), _LEVEL)


def table_for(mod: Any, request: Request) -> Table:
    if request.patterns is None:
        return Table(request, set(_all_chains()))
    known = {_entry(name, c)[1:]: c for c in _all_chains() for name in {CODEGEN, request.codegen}}
    entries = list(map(_checked, request.patterns))
    own = {known[entry] for entry in entries if entry in known}
    matched: set[Any] = set()
    for pattern, check in entries:
        chain = known.get((pattern, check))
        if chain is None or not all((op,) in own for op in chain):
            for function in mod.functions.values():
                if isinstance(function, relay.Function):
                    _Matches(pattern, check, matched).rewrite(function)
    return Table(request, own, matched)


def _all_chains() -> list[Chain]:
    return [*_COMPOSITES, *((op,) for op in sorted(RULES.rules.keys() & ops_for_rules()))]


def _checked(entry: Any) -> tuple[Any, Any]:
    is_sized = isinstance(entry, tuple | list) and len(entry) in (2, 3)
    if not (is_sized and isinstance(entry[1], dfp.DFPattern) and all(map(callable, entry[2:]))):
        raise OptionsError(f"patterns has {entry!r:.80}, expected (name, pattern, check)")
    return entry[1], entry[2] if len(entry) == 3 else None


class _Matches(dfp.DFPatternCallback):
    """Collects the calls that a pattern matches, and changes nothing."""

    def __init__(self, pattern: Any, check: Any, found: set[Any]) -> None:
        super().__init__(rewrite_once=True)
        self.pattern, self._check, self._found = pattern, check, found

    def callback(self, pre: Any, post: Any, nodes: Any) -> Any:
        if self._check is None or self._check(pre):
            calls = (found for node, found in nodes.items() if isinstance(node, dfp.CallPattern))
            self._found.update(expr for found in calls for expr in found)
        return post


def _entry(codegen: str, chain: Chain) -> tuple[str, Any, Callable[[Any], bool]]:
    return pattern_name(codegen, chain), _pattern_of(chain), _check_of(chain)


@functools.cache
def _pattern_of(chain: Chain) -> Any:
    op = tvm.ir.Op.get(chain[-1])
    operands = [dfp.wildcard() for _ in range(op.num_inputs)]
    if len(chain) > 1:
        return dfp.is_op(op.name)(_pattern_of(chain[:-1]), *operands[1:])
    if op.num_inputs < 0:
        return dfp.is_op(op.name)(None)
    pattern = dfp.is_op(op.name)(*operands)
    if op.name in _FIRST_RESULT_COUNTS:
        return dfp.is_tuple_get_item(pattern, 0) | pattern
    return dfp.is_op(op.name)(dfp.is_tuple(None)) | pattern if op.num_inputs == 1 else pattern


@functools.cache
def _check_of(chain: Chain) -> Callable[[Any], bool]:
    def check(root: Any) -> bool:
        """Whether the rules lower the matched calls."""
        wait_for_operand_types(chain[0])
        calls = [root.tuple_value if isinstance(root, relay.TupleGetItem) else root]
        for op in reversed(chain[:-1]):
            calls.append(next(each for each in calls[-1].args if _is_call_of(each, op)))
        operands = (each for call in calls for each in _fields(call.args) if each not in calls)
        variables = (each for each in operands if not isinstance(each, relay.Constant))
        codes = _refusals(calls, {each: supplied(each.checked_type, "") for each in variables})
        return not (_refusals(calls, {}) if codes & MAY_DEPEND_ON_ANCESTORS else codes)

    return check


def _refusals(calls: list[Any], known: dict[Any, Any]) -> set[Any]:
    evaluator = Evaluator()
    evaluator.meaning(calls[0], known)
    return {step.code for step in evaluator.steps if step.reason and step.source in calls}


def _fields(exprs: Iterable[Any]) -> list[Any]:
    return [f for e in exprs for f in (_fields(e.fields) if isinstance(e, relay.Tuple) else [e])]


def _is_call_of(expr: Any, op: str) -> bool:
    return (
        isinstance(expr, relay.Call) and isinstance(expr.op, tvm.ir.Op) and op_name(expr.op) == op
    )
