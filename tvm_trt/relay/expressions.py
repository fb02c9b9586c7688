"""Reads Relay's expressions, types and attributes as plain Python."""

import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import tvm
from tvm import relay

from tvm_trt_runtime.bridge.relay import to_numpy

from ..lowering.rules import ResultType

# Their wrappers in Python convert each argument first.
_structural_hash = tvm.get_global_func("node.StructuralHash")
_structural_equal = tvm.get_global_func("node.StructuralEqual")
_get_field = tvm.get_global_func("node.NodeGetAttr")
_get_item = tvm.get_global_func("runtime.ArrayGetItem")
_make_array = tvm.get_global_func("runtime.Array")
_make_call = tvm.get_global_func("relay.ir.Call")
_NO_TYPES = _make_array()
# DLPack's codes.
_HOST_FLOAT = 2, 1


def hash_of(node: Any) -> Any:
    """Of its structure."""
    return _structural_hash(node, False)


def make_call(callee: Any, args: list[Any], span: Any) -> Any:
    return _make_call(callee, _make_array(*args), None, _NO_TYPES, span)


def read_field(node: Any, name: str) -> Any:
    """Twice as fast as `getattr`, which converts the name each time. For the hottest reads."""
    return _get_field(node, _converted(name))


@functools.cache
def _converted(name: str) -> Any:
    return tvm.runtime.String(name).__tvm_object__


class OpArguments(list[Any]):
    """The operands of a call of an op, which is kept beside them so that it is read only once."""

    __slots__ = ("op",)
    op: Any


def operands_of(expr: Any) -> list[Any]:
    """The expressions that are evaluated ahead of `expr`, in its own scope."""
    if isinstance(expr, relay.Call):
        callee, args = read_field(expr, "op"), _items(read_field(expr, "args"))
        if not isinstance(callee, tvm.ir.Op):
            return [callee, *args]
        arguments = OpArguments(args)
        arguments.op = callee
        return arguments
    if isinstance(expr, relay.Tuple):
        return _items(expr.fields)
    fields = {
        relay.TupleGetItem: ["tuple_value"],
        relay.If: ["cond"],
        relay.Match: ["data"],
        relay.RefCreate: ["value"],
        relay.RefRead: ["ref"],
        relay.RefWrite: ["ref", "value"],
    }
    return [getattr(expr, name) for name in fields.get(type(expr), ())]


def post_order(
    root: Any, seen: set[Any], operands_in: Callable[[Any], list[Any]] = operands_of
) -> Iterator[tuple[Any, list[Any]]]:
    """Each expression not in `seen` with its operands, which come first. It does not recurse."""
    pending: list[tuple[Any, list[Any] | None]] = [(root, None)]
    while pending:
        expr, operands = pending.pop()
        if operands is not None:
            yield expr, operands
        elif expr not in seen:
            seen.add(expr)
            operands = operands_in(expr)
            pending.append((expr, operands))
            pending += [(each, None) for each in reversed(operands)]


def _items(array: Any) -> list[Any]:
    """TVM's own iteration asks for the length again at every item."""
    return [_get_item(array, index) for index in range(len(array))]


@functools.cache
def op_name(op: Any) -> str:
    return str(op.name)


def source_name(expr: Any) -> str | None:
    """The name that a frontend left in the span of an expression."""
    return name_in(read_field(expr, "span"))


def name_in(span: Any) -> str | None:
    name = getattr(span, "source_name", None)
    # The text format's parser records a file and line, which is no name of a node.
    if name is None or span.line:
        return None
    # The ONNX frontend marks a node that gives a result of the model as "output@@node".
    return str(name.name).rpartition("@@")[2]


def attribute(function: Any, key: str) -> Any:
    """A function's attribute, or None."""
    return None if function.attrs is None else dict(function.attrs.items()).get(key)


def as_array(data: Any) -> np.ndarray:
    if not isinstance(data, tvm.nd.NDArray):
        return np.asarray(data)
    # No copy of what is most common: weights are most of the memory of a compilation.
    tensor = data.handle.contents
    is_host_float = (tensor.dtype.type_code, tensor.device.device_type) == _HOST_FLOAT
    return np.from_dlpack(data) if is_host_float else to_numpy(data)


def read_type(kind: Any) -> ResultType:
    if not isinstance(kind, relay.TensorType):
        return ResultType(None, None)
    shape = tuple(
        size.value if isinstance(size, tvm.tir.IntImm) else None for size in _items(kind.shape)
    )
    return ResultType(str(kind.dtype), shape)


class TypeReader:
    """Most types recur, and comparing two takes fewer calls into TVM than reading one."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, ResultType]] = {}

    def __call__(self, kind: Any) -> ResultType:
        key = hash_of(kind)
        known = self._known.get(key)
        if known is None or not _structural_equal(kind, known[0], False, False):
            known = self._known[key] = kind, read_type(kind)
        return known[1]


def read_attrs(attrs: Any) -> SimpleNamespace:
    # Some attribute types have no Python class, and so no `keys`.
    fields = [] if attrs is None else tvm.ir._ffi_api.AttrsListFieldInfo(attrs)
    return SimpleNamespace(**{str(f.name): _read_plain(getattr(attrs, f.name)) for f in fields})


def _read_plain(item: Any) -> Any:
    if isinstance(item, tvm.ir.Array):
        return tuple(map(_read_plain, item))
    if isinstance(item, tvm.tir.IntImm | tvm.tir.FloatImm | tvm.tir.StringImm):
        return item.value
    if isinstance(item, str | tvm.DataType):
        return str(item)
    return None if isinstance(item, tvm.tir.Any) else item
