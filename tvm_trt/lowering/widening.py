"""Which operands and results pass through int32, as TensorRT has no layer for their own dtype."""

from collections.abc import Sequence

from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.dtypes import BOOL, BYTES

from .values import Value

_NARROW = BYTES | BOOL


def narrow_operands(op: p.Primitive, inputs: Sequence[Value]) -> list[Value]:
    if isinstance(op, p.Cast) or not any(value.dtype in _NARROW for value in inputs):
        return []
    return [
        value
        for value, (_, allowed) in zip(inputs, op.slots(len(inputs)), strict=False)
        if value.dtype in _NARROW and "int32" in allowed
        # Even a layer that moves 8-bit tensors refuses them as weights.
        if value.dtype not in allowed or (value.weight and value.dtype in BYTES)
    ]


def result_dtype(op: p.Primitive, declared: str, narrow: Sequence[Value]) -> str:
    """What `op` gives in place of `declared`, once the `narrow` operands are int32."""
    if isinstance(op, p.Binary) and op.kind in p.COMPARISONS:
        return declared
    return "int32" if any(value.dtype == declared for value in narrow) else declared


def may_overflow(op: p.Primitive) -> bool:
    if isinstance(op, p.Unary | p.Binary | p.Reduce):
        return op.kind not in ("max", "min", "sign")
    return isinstance(op, p.CumSum)
