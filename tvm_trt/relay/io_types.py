"""Makes the float32 inputs and outputs of a Relay module take a low type."""

from collections.abc import Collection
from typing import Any

from tvm import relay

from .modules import shallow_copy, with_types


def retype_main(mod: Any, weights: Collection[str], dtype: str) -> Any:
    mod = with_types(shallow_copy(mod))
    main = mod["main"]
    replaced = {
        old: relay.var(old.name_hint, relay.TensorType(old.checked_type.shape, dtype))
        for old in main.params
        if _is_float32(old.checked_type) and old.name_hint not in weights
    }
    body = relay.bind(main.body, {old: relay.cast(new, "float32") for old, new in replaced.items()})
    body = _retyped(body, main.checked_type.ret_type, dtype)
    params = [replaced.get(variable, variable) for variable in main.params]
    mod["main"] = relay.Function(params, body, attrs=main.attrs)
    return with_types(mod)


def _retyped(expr: Any, kind: Any, dtype: str) -> Any:
    """Each cast joins the scope of its operand, so that it lands in the same partition."""
    lets = []
    while isinstance(expr, relay.Let):
        lets.append(expr)
        expr = expr.body
    if isinstance(kind, relay.TupleType):
        fields = expr.fields if isinstance(expr, relay.Tuple) else _fields(expr, kind)
        expr = relay.Tuple(
            [_retyped(*each, dtype) for each in zip(fields, kind.fields, strict=True)]
        )
    elif _is_float32(kind):
        expr = relay.cast(expr, dtype)
    for let in reversed(lets):
        expr = relay.Let(let.var, let.value, expr)
    return expr


def _fields(expr: Any, kind: Any) -> list[Any]:
    return [relay.TupleGetItem(expr, index) for index in range(len(kind.fields))]


def _is_float32(kind: Any) -> bool:
    return isinstance(kind, relay.TensorType) and kind.dtype == "float32"
