"""Mends slices whose end may lie before their begin, for which TVM declares a negative size."""

from typing import Any

import tvm
from tvm import relax
from tvm.ir import prim

from .expressions import items
from .interface import main_function, with_main


def with_empty_slices(mod: Any) -> Any:
    """Such a slice of `main` ends where it begins, and all later types are inferred again."""
    main = main_function(mod)
    blocks = main.body.blocks if main is not None else ()
    if all(_mended(each.value) is None for block in blocks for each in items(block.bindings)):
        return mod
    body = _Mender(mod).visit_expr(main).body
    return with_main(mod, relax.Function(main.params, body, None, main.is_pure, main.attrs))


@relax.expr_functor.mutator
class _Mender(relax.PyExprMutator):
    def visit_call_(self, call: Any) -> Any:
        call = self.builder_.normalize(self.visit_expr_post_order(call))
        mended = _mended(call)
        return call if mended is None else mended


def _mended(call: Any) -> Any:
    is_slice = (
        isinstance(call, relax.Call) and getattr(call.op, "name", "") == "relax.strided_slice"
    )
    if not is_slice or call.attrs.assume_inbound or not isinstance(call.ty.shape, relax.ShapeExpr):
        return None
    data, *bounds = call.args
    if not all(isinstance(each, relax.Tuple) for each in bounds):
        return None
    axes, begins, ends, *steps = (list(each.fields) for each in bounds)
    analyzer = tvm.sym.Analyzer()
    for variable in relax.analysis.tir_vars_in_type(data.ty):
        analyzer.update(variable, tvm.sym.ConstIntBound(0, 2**31))
    lengths = [call.ty.shape.values[int(axis)] for axis in axes]
    doubtful = [index for index, size in enumerate(lengths) if not analyzer.can_prove(size >= 0)]
    for index in doubtful:
        ends[index] = analyzer.simplify(prim.Select(lengths[index] > 0, ends[index], begins[index]))
    return relax.op.strided_slice(data, axes, begins, ends, *steps) if doubtful else None
