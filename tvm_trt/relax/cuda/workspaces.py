"""Makes the scratch buffers of kernels into results, which the virtual machine allocates.

A kernel would take them from a pool that its thread shares with all other models and streams, so
a CUDA graph could not keep their addresses.
"""

from collections.abc import Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import relax, s_tir, tirx

from .kernels.program import with_block_body
from .module_passes import mutated


@tvm.transform.module_pass(opt_level=0)
def lift_workspaces(mod: Any, context: Any) -> Any:
    return relax.transform.DeadCodeElimination()(mutated(mod, _Lifter(mod)))


@relax.expr_functor.mutator
class _Lifter(relax.PyExprMutator):
    def __init__(self, mod: Any) -> None:
        super().__init__(mod)
        self._mod = mod

    def visit_call_(self, call: Any) -> Any:
        call = self.visit_expr_post_order(call)
        if getattr(call.op, "name", "") != "relax.call_tir":
            return call
        (callee, inputs, *_), (kind,) = call.args, call.ty_args
        function = self._mod[callee]
        results = list(kind.fields) if isinstance(kind, tvm.ir.TupleType) else [kind]
        given = [*(each.ty for each in inputs.fields), *results]
        if len(given) != len(function.params) or "tirx.is_host_func" in function.attrs:
            return call
        sizes = _sizes(function.params, given)
        body, scratch = _without_scratch(function.body, sizes)
        if not scratch:
            return call
        lifted = tirx.PrimFunc([*function.params, *scratch], body, attrs=function.attrs)
        callee = self.builder_.add_func(lifted.without_attr("global_symbol"), callee.name_hint)
        kinds = [*results, *(_type(buffer, sizes) for buffer in scratch)]
        whole = self.builder_.emit(relax.call_tir(callee, inputs, kinds))
        fields = [whole[index] for index in range(len(results))]
        return relax.Tuple(fields) if isinstance(kind, tvm.ir.TupleType) else fields[0]


def _sizes(params: Sequence[Any], given: Sequence[Any]) -> dict[Any, Any]:
    """What each size variable of a kernel is in its caller."""
    return {
        own: theirs
        for param, kind in zip(params, given, strict=True)
        if isinstance(kind, relax.TensorType) and isinstance(kind.shape, relax.ShapeExpr)
        for own, theirs in zip(param.shape, kind.shape.values, strict=False)
        if isinstance(own, tvm.ir.Var)
    }


def _without_scratch(body: Any, sizes: dict[Any, Any]) -> tuple[Any, list[Any]]:
    """The body without its outermost buffers in global memory, and those buffers."""
    scratch = []

    def lifts(buffer: Any) -> bool:
        variables: list[Any] = []
        tvm_ffi.structural_walk(buffer.shape, (tvm.ir.Var, variables.append))
        if buffer.scope() == "global" and all(each in sizes for each in variables):
            scratch.append(buffer)
            return True
        return False

    def strip(statement: Any) -> Any:
        if isinstance(statement, tirx.AllocBuffer) and lifts(statement.buffer):
            return tirx.Evaluate(0)
        if isinstance(statement, tirx.SeqStmt):
            return tirx.SeqStmt(list(map(strip, statement.seq)))
        if not isinstance(statement, s_tir.SBlockRealize):
            return statement
        left = [buffer for buffer in statement.block.alloc_buffers if not lifts(buffer)]
        return with_block_body(statement, strip(statement.block.body), left)

    return strip(body), scratch


def _type(buffer: Any, sizes: dict[Any, Any]) -> Any:
    shape = tvm_ffi.structural_map(buffer.shape, (tvm.ir.Var, lambda each: sizes.get(each, each)))
    return relax.TensorType([size.astype("int64") for size in shape], buffer.dtype)
