"""Makes the float32 inputs and outputs of a Relax module take a low type."""

from collections.abc import Collection
from typing import Any

import tvm
from tvm import relax

from tvm_trt_runtime.errors import OptionsError

from .interface import main_function, named_span, with_main
from .reader import Reader


def retype_main(mod: Any, weights: Collection[str], dtype: str) -> Any:
    """Each cast joins the block of its neighbours, so that it lands in their partition."""
    main = main_function(mod)
    if main is None:
        raise OptionsError("keep_io_types describes 'main', and the module has none")
    builder = relax.BlockBuilder()
    builder.begin_scope(list(main.params))
    kinds = [type(block) for block in main.body.blocks] or [relax.BindingBlock]
    blocks = [list(block.bindings) for block in main.body.blocks] or [[]]

    def bound(expr: Any, name: str) -> Any:
        expr = builder.normalize(expr)
        blocks[-1].append(relax.VarBinding(relax.Var(name, expr.ty), expr))
        return blocks[-1][-1].var

    def retyped(expr: Any) -> Any:
        if isinstance(expr, relax.Tuple):
            return builder.normalize(relax.Tuple(list(map(retyped, expr.fields))))
        if isinstance(expr.ty, tvm.ir.TupleType):
            indices = range(len(expr.ty.fields))
            return retyped(
                relax.Tuple([bound(relax.TupleGetItem(expr, i), "field") for i in indices])
            )
        return bound(_cast(expr, dtype, "output"), "output") if _is_float32(expr.ty) else expr

    result = retyped(main.body.body)
    count = int(main.attrs["num_input"]) if "params" in main.attrs else len(main.params)
    params = list(main.params)
    for index, old in enumerate(params[:count]):
        if _is_float32(old.ty) and old.name not in weights:
            new = params[index] = relax.Var(old.name, builder.normalize(_cast(old, dtype, "")).ty)
            cast = builder.normalize(_cast(new, "float32", old.name))
            first = next((block for block in blocks if _reads(block, old)), blocks[-1])
            first.insert(0, relax.VarBinding(old, cast))
    body = relax.SeqExpr([kind(block) for kind, block in zip(kinds, blocks, strict=True)], result)
    declared = _retyped(main.ret_ty, dtype)
    relax.expr._update_type(body, declared)
    function = relax.Function(params, body, declared, main.is_pure, main.attrs, main.span)
    return with_main(mod, function)


def _cast(data: Any, dtype: str, name: str) -> Any:
    call = relax.op.astype(data, dtype)
    return relax.Call(call.op, call.args, call.attrs, span=named_span(name))


def _reads(bindings: list[Any], variable: Any) -> bool:
    return any(variable.same_as(v) for each in bindings for v in Reader.variables_read_by(each))


def _is_float32(kind: Any) -> bool:
    is_typed = isinstance(kind, relax.TensorType) and kind.dtype is not None
    return is_typed and str(kind.dtype.dtype) == "float32"


def _retyped(kind: Any, dtype: str) -> Any:
    if isinstance(kind, tvm.ir.TupleType):
        return tvm.ir.TupleType([_retyped(field, dtype) for field in kind.fields])
    if not _is_float32(kind):
        return kind
    return relax.TensorType(
        kind.shape, dtype, kind.vdevice, -1 if kind.shape is not None else kind.ndim
    )
