"""Mends TVM's float16 instance norm, whose count of pixels overflows at 256x256."""

from typing import Any

import tvm_ffi
from tvm import relax

from .cuda.module_passes import mutated


def with_wide_instance_norms(mod: Any) -> Any:
    """Those that are left to TVM work in float32."""
    calls: list[Any] = []
    for function in mod.functions.values():
        if isinstance(function, relax.Function):
            tvm_ffi.structural_walk(function.body, (relax.Call, calls.append))
    return mutated(mod, _Widener(mod)) if any(map(_is_narrow, calls)) else mod


@relax.expr_functor.mutator
class _Widener(relax.PyExprMutator):
    def visit_call_(self, call: Any) -> Any:
        call = self.builder_.normalize(self.visit_expr_post_order(call))
        if not _is_narrow(call):
            return call
        operands = [relax.op.astype(each, "float32") for each in call.args]
        return relax.op.astype(relax.Call(call.op, operands, call.attrs), "float16")


def _is_narrow(call: Any) -> bool:
    return getattr(call.op, "name", "") == "relax.nn.instance_norm" and call.ty.dtype == "float16"
