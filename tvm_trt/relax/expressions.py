"""Reads Relax's types, constants and attributes as plain Python."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import relax
from tvm.ir import prim

from ..lowering.rules import ResultType
from .sizes import SizeTable, is_integer

_get_item = tvm_ffi.get_global_func("ffi.ArrayGetItem")


def items(array: Any) -> list[Any]:
    """TVM's own iteration asks for the length again at every item."""
    return [_get_item(array, index) for index in range(len(array))]


def make_call(kind: Any, callee: Any, args: list[Any], span: Any) -> Any:
    """Twice as fast as the constructor, which imports modules in each call."""
    return tvm.ir._ffi_api.Call(kind, callee, args, None, (), span)


def source_name(expr: Any) -> str | None:
    """The name that an importer left in the span of a call or constant."""
    span = expr.span
    name = getattr(span, "source_name", None)
    # A script's parser records a file and line, which is no name of a node.
    return str(name.name) if name is not None and not span.line else None


def constant_array(constant: Any) -> np.ndarray:
    tensor = constant.value
    try:
        # No copy: weights are most of the memory of a compilation.
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError):
        array: np.ndarray = tensor.numpy()
        return array


def read_type(kind: Any, table: SizeTable) -> ResultType:
    if not isinstance(kind, relax.TensorType):
        return ResultType(None, None)
    element, shape = kind.dtype, kind.shape
    dtype = None if element is None else str(element.dtype)
    if isinstance(shape, relax.ShapeExpr):
        return ResultType(dtype, tuple(map(table.read, items(shape.values))))
    return ResultType(dtype, None if kind.ndim < 0 else (None,) * kind.ndim)


def read_attrs(attrs: Any, table: SizeTable) -> SimpleNamespace:
    if attrs is None:
        return SimpleNamespace()
    names = [field.name for field in type(attrs).__tvm_ffi_type_info__.fields]
    return SimpleNamespace(**{name: read_plain(getattr(attrs, name), table) for name in names})


def read_plain(item: Any, table: SizeTable) -> Any:
    """A number, size, string or tuple of them. Anything else is returned as it is."""
    if isinstance(item, tvm_ffi.Array | tvm_ffi.Shape | list):
        return tuple(read_plain(each, table) for each in item)
    if isinstance(item, prim.FloatImm | tvm.ir.StringImm):
        return item.value
    if isinstance(item, str):
        return str(item)
    if isinstance(item, tvm.ir.PrimType):
        return str(item.dtype)
    if tvm.ir.is_prim_expr(item):
        return table.read(item) if is_integer(item) else None
    return item
