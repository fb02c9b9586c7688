"""Cuts a padded result to the rows that were written, which is a size that depends on the data."""

from typing import Any

import tvm
import tvm_ffi
from tvm import relax

from tvm_trt_runtime.bridge.names import TRIM_FUNCTION

from ...interface import main_function
from .program import Array, Program
from .table import call_kernel, is_kernel, kernel


def trim(builder: Any, padded: Any, count: Any, size: Any) -> Any:
    """The first rows of a matrix. `size` is the one element of `count`, as read on the host."""
    kind = relax.TensorType([size, padded.ty.shape[1]], padded.ty.dtype)
    return call_kernel(builder, rows_of_non_max_suppression, [padded, count], [kind])


@kernel
def rows_of_non_max_suppression(
    program: Program, padded: Array, count: Array, result: Array
) -> None:
    rows, columns = result.shape
    with program.launch_over(rows * columns) as index:
        result[index // columns, index % columns] = padded[index // columns, index % columns]


@tvm.transform.module_pass(opt_level=0)
def trim_outputs_last(mod: Any, context: Any) -> Any:
    """Where `main` only returns such rows, its last act is to call the runtime's own trim.

    That one can wait until a CUDA graph has run. It gives a view, so nothing may follow it that
    could use the same storage.
    """
    main = main_function(mod)
    if main is None or len(main.body.blocks) != 1:
        return mod
    (block,) = main.body.blocks
    work = list(block.bindings)
    # The tuples and aliases through which values reach the caller.
    packing = [each for each in work if _only_packs(each)]
    work = [each for each in work if not _only_packs(each)]
    trims = []
    for binding in [each for each in work if _is_trim(mod, each.value)]:
        others = _without(work, binding)
        if others is not None and not _mention(others, [each.var for each in packing]):
            work = others
            trims += _trim_by_the_runtime(binding)
    if not trims:
        return mod
    body = relax.SeqExpr([type(block)([*work, *trims, *packing])], main.body.body)
    relax.expr._update_type(body, main.body.ty)
    result = mod.clone()
    result["main"] = relax.Function(main.params, body, main.ret_ty, main.is_pure, main.attrs)
    return relax.transform.DeadCodeElimination()(result)


def _only_packs(binding: Any) -> bool:
    is_plain = isinstance(binding, relax.VarBinding)
    return is_plain and isinstance(binding.value, relax.Tuple | relax.Var)


def _is_trim(mod: Any, expr: Any) -> bool:
    is_call = isinstance(expr, relax.Call) and getattr(expr.op, "name", "") == "relax.call_tir"
    return is_call and is_kernel(mod[expr.args[0]], rows_of_non_max_suppression)


def _without(bindings: list[Any], call: Any) -> list[Any] | None:
    """The bindings but this trim and the reading of its size, unless they need either."""
    size = call.var.ty.shape[0]
    check, *users = [each for each in bindings if _mention([each], [call.var, size])]
    if len(users) != 1 or not isinstance(check, relax.MatchCast):
        return None
    dropped = {call.var, check.var, check.value}
    others = [each for each in bindings if each.var not in dropped]
    return None if _mention(others, list(dropped)) else others


def _mention(bindings: list[Any], variables: list[Any]) -> bool:
    found: list[Any] = []
    for binding in bindings:
        tvm_ffi.structural_walk([binding.value, binding.var.ty], (tvm.ir.Var, found.append))
    return not set(found).isdisjoint(variables)


def _trim_by_the_runtime(call: Any) -> list[Any]:
    kind = relax.TensorType(dtype=call.var.ty.dtype, ndim=2)
    arguments = [relax.extern(TRIM_FUNCTION), *call.value.args[1].fields]
    view = relax.Var("trimmed", kind)
    trimmed = relax.Call("relax.call_pure_packed", arguments, None, [kind], ret_ty=kind)
    return [relax.VarBinding(view, trimmed), relax.MatchCast(call.var, view, call.var.ty)]
