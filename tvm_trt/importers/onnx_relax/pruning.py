"""Drops the calls whose results turned out not to be needed."""

from typing import Any

from tvm import relax


def without_unused(body: Any) -> Any:
    """Unlike TVM's pass, this keeps every variable and every `match_cast`, which defines sizes."""
    needed = set(relax.analysis.free_vars(body.body))
    blocks = []
    for block in reversed(list(body.blocks)):
        kept = []
        for binding in reversed(list(block.bindings)):
            if isinstance(binding, relax.MatchCast) or binding.var in needed:
                needed.update(relax.analysis.free_vars(binding.value))
                kept.append(binding)
        blocks.append(type(block)(kept[::-1]))
    pruned = relax.SeqExpr(blocks[::-1], body.body)
    relax.expr._update_type(pruned, body.ty)
    return pruned
