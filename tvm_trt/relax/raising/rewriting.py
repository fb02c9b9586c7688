"""Replaces the calls of recognized kernels in a module."""

from collections.abc import Callable
from functools import cache
from typing import Any

import tvm
import tvm_ffi
from tvm import relax, tirx

from .kernel import REFUSALS, find
from .recognizers import Replacement, recognize


def raise_kernels(mod: Any) -> Any:
    """`mod` with Relax ops for each `call_tir` that certainly equals them. It is not changed."""
    functions = dict(mod.functions_items())
    kernels = {name: each for name, each in functions.items() if isinstance(each, tirx.PrimFunc)}
    if not kernels:
        return mod
    replacement = cache(lambda name: recognize(kernels[name]) if name in kernels else None)
    raised: set[Any] = set()
    for name in functions.keys() - kernels.keys():
        functions[name] = _rewritten(functions[name], replacement, raised)
    if not raised:
        return mod
    for name in raised - set(find(list(functions.values()), tvm.ir.GlobalVar)):
        if "global_symbol" not in kernels[name].attrs:
            del functions[name]
    return tvm.IRModule(functions, mod.attrs, mod.global_infos)


def _rewritten(
    function: Any, replacement: Callable[[Any], Replacement | None], raised: set[Any]
) -> Any:
    """Adds to `raised` the kernels of which it replaced a call."""
    changes: dict[Any, list[Any]] = {}

    def enter(inner: Any) -> Any:
        is_claimed = any(key in inner.attrs for key in ("Codegen", "Composite", "Primitive"))
        return tvm_ffi.WalkResult.SKIP if is_claimed else None

    def read(block: Any) -> None:
        for binding in block.bindings:
            call = binding.value
            if isinstance(call, relax.Call) and getattr(call.op, "name", "") == "relax.call_tir":
                replace = replacement(call.args[0])
                if replace and (bindings := _bindings(binding, replace, type(block))):
                    changes[binding.var] = bindings
                    raised.add(call.args[0])

    def write(block: Any) -> Any:
        bindings = [new for old in block.bindings for new in changes.get(old.var, [old])]
        return type(block)(bindings, block.span)

    callbacks = [(relax.Function, enter), (relax.BindingBlock, read)]
    tvm_ffi.structural_walk(function, callbacks, order="pre")
    # Unlike Relax's own mutator, this keeps the spans, which hold the names of nodes.
    return tvm_ffi.structural_map(function, (relax.BindingBlock, write)) if changes else function


def _bindings(binding: Any, replace: Replacement, block: type) -> list[Any]:
    """Bindings that end in the same variable, or none if Relax infers another type for it."""
    call, variable = binding.value, binding.var
    tensors = [each for each in call.args[1].fields if isinstance(each.ty, relax.TensorType)]
    if not all(isinstance(each.ty.shape, relax.ShapeExpr) for each in tensors):
        return []
    expr = replace(*tensors)
    if expr is None:
        return []
    builder, bindings = relax.BlockBuilder(), []
    temporary = relax.DataflowVar if block is relax.DataflowBlock else relax.Var

    def typed(outer: Any) -> Any:
        args = [bound(typed(arg)) if isinstance(arg, relax.Call) else arg for arg in outer.args]
        return builder.normalize(relax.Call(outer.op, args, outer.attrs, span=call.span))

    def bound(inner: Any) -> Any:
        bindings.append(relax.VarBinding(temporary(variable.name, inner.ty), inner))
        return bindings[-1].var

    try:
        expr = typed(expr)
    except REFUSALS:
        return []
    if not call.ty.is_base_of(expr.ty):
        return []
    if isinstance(binding, relax.MatchCast):
        return [*bindings, relax.MatchCast(variable, expr, binding.ty, binding.span)]
    return [*bindings, relax.VarBinding(variable, expr, binding.span)]
