"""Computes precisely what TVM's flag `--use_fast_math` spoils in types narrower than float64.

With it, a power of a negative number is NaN, and the sine of a large angle has no right digit.
A quotient may be off in its last digit, so that ceil(21 / 7) is 4, or a size is one too small.
"""

from typing import Any

import tvm
import tvm_ffi
from tvm import tirx

from .module_passes import kernel_pass

_SPOILED = ("pow", "sin", "cos", "tan")
_NARROW = ("float32", "float16", "bfloat16")


@kernel_pass
def use_precise_math(function: Any) -> Any:
    body = tvm_ffi.structural_map(function.body, (tvm.ir.Call, _widened))
    return function.with_body(tvm_ffi.structural_map(body, (tirx.Div, _rounded_exactly)))


def _rounded_exactly(quotient: Any) -> Any:
    if str(quotient.ty.dtype) != "float32":
        return quotient
    return tirx.call_pure_extern("float32", "__fdiv_rn", quotient.a, quotient.b)


def _widened(call: Any) -> Any:
    name = getattr(call.op, "name", "").rpartition(".")[2]
    if name in ("ceil", "floor") and isinstance(quotient := call.args[0], tirx.Div):
        exact = quotient.a.astype("float64") / quotient.b.astype("float64")
        return getattr(tirx, name)(exact.astype(str(call.ty.dtype)))
    if name not in _SPOILED or str(call.ty.dtype) not in _NARROW:
        return call
    operands = (each.astype("float64") for each in call.args)
    return getattr(tirx, name)(*operands).astype(str(call.ty.dtype))
