"""Computes in float64 the functions that TVM's flag `--use_fast_math` spoils in narrower types.

With it, a power of a negative number is NaN, and the sine of a large angle has no right digit.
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
    return function.with_body(tvm_ffi.structural_map(function.body, (tvm.ir.Call, _widened)))


def _widened(call: Any) -> Any:
    name = getattr(call.op, "name", "").rpartition(".")[2]
    if name not in _SPOILED or str(call.ty.dtype) not in _NARROW:
        return call
    operands = (each.astype("float64") for each in call.args)
    return getattr(tirx, name)(*operands).astype(str(call.ty.dtype))
