"""Lets every op that has a rule stand in a composite of `MergeComposite`'s.

That pass leaves a composite's parameters untyped. Most of Relay's type relations then wait for
the types, but those of these ops raise, or crash the process.
"""

import functools
from typing import Any

import tvm
from tvm import relay

_IMPATIENT = {
    *("adv_index", "collapse_sum_to", "concatenate", "einsum", "matrix_set_diag", "meshgrid"),
    *("dyn.one_hot", "dyn.ones", "dyn.zeros", "one_hot"),
    *("searchsorted", "sequence_mask", "sliding_window"),
}


@functools.cache
def wait_for_operand_types(op: str) -> None:
    if op not in _IMPATIENT:
        return
    relation = tvm.ir.Op.get(op).op_type.type_constraints[0].func

    @tvm.register_func(f"tvm.relay.type_relation.tvm_trt.{op}")
    def waiting(types: Any, count: int, attrs: Any, reporter: Any) -> bool:
        return all(map(_is_known, types[:count])) and bool(relation(types, count, attrs, reporter))

    tvm.ir.Op.get(op).add_type_rel(f"tvm_trt.{op}")


def _is_known(kind: Any) -> bool:
    if isinstance(kind, relay.TupleType):
        return all(map(_is_known, kind.fields))
    return not isinstance(kind, relay.IncompleteType)
