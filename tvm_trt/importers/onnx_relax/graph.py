"""Emits Relax calls, and evaluates those whose operands are known."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tvm
from onnx import helper
from tvm import relax

from tvm_trt_runtime.ir.dtypes import to_numpy

from ...lowering import Unsupported
from ...lowering.ratios import Inexact
from ...lowering.sizes import Dim, Formula, Shape, Size, is_static
from ...relax.expressions import constant_array
from ...relax.interface import named_constant
from ...relax.sizes import RESTATED, unbindable
from .folding import ELEMENTWISE, NotFoldable, fold, settle
from .sizes import Sizes
from .tensor import Tensor

# The most elements that are evaluated at import: of numbers, and of arrays that hold sizes.
_MOST_NUMBERS, _MOST_SIZES = 16384, 64
_DTYPES = frozenset(
    {"bool", "float16", "bfloat16", "float32", "float64", "float8_e4m3fn"}
    | {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
)


def dtype_name(onnx_type: int) -> str:
    return _checked(np.dtype(helper.tensor_dtype_to_np_dtype(onnx_type)).name)


def _checked(dtype: str) -> str:
    if dtype not in _DTYPES:
        raise Unsupported(f"the type {'string' if dtype == 'object' else dtype} is not supported")
    return dtype


class Graph:
    def __init__(self) -> None:
        self.builder = relax.BlockBuilder()
        self.sizes = Sizes(self.builder.emit_normalized)
        # The node that is being converted, and the node that each variable came from.
        self.node_name = ""
        self.names: dict[Any, str] = {}
        # The weights whose values decided a size, an attribute or the form of the graph.
        self.read_weights: set[str] = set()
        self._expressed: dict[Any, Tensor] = {}

    def parameter(self, name: str, shape: Sequence[Dim], dtype: str) -> Tensor:
        return Tensor(self, dtype, tuple(shape), relax.Var(name, self._type(shape, dtype)))

    def assume_shape(self, tensor: Tensor, shape: Shape) -> Tensor:
        """A parameter as it will be once the partition pass has put in the fixed sizes.

        A `match_cast` would be a step of TVM's, and cut the partition.
        """
        if shape == tensor.shape:
            return tensor
        fixed = self.parameter(tensor.expr.name, shape, tensor.dtype)
        self.builder.emit_normalized(relax.VarBinding(fixed.expr, tensor.expr))
        return fixed

    def body(self, build: Callable[[], Any], is_dataflow: bool) -> Any:
        """The body of a function or branch: what `build` emits, and then what it returns."""
        builder = self.builder
        (builder._begin_dataflow_block if is_dataflow else builder._begin_binding_block)()
        try:
            result = (builder.emit_output if is_dataflow else builder.emit)(build())
        finally:
            # Unlike its own scopes, this leaves no block open for the builder to print about.
            block = builder._end_block()
        body = relax.SeqExpr([block], result)
        relax.expr._update_type(body, result.ty)
        return body

    def constant(self, data: Any, dtype: str | None = None) -> Tensor:
        """A number, a size, or an array of them."""
        array = np.asarray(data)
        if dtype is None:
            dtype = "int64" if array.dtype == object else array.dtype.name
        elif array.dtype == object and "int" not in dtype:
            return self.constant(array).cast(dtype)
        with np.errstate(over="ignore"):
            array = settle(array, dtype, self.sizes.simplify)
        return Tensor(self, dtype, array.shape, array=array)

    def stored(self, array: np.ndarray, name: str | None) -> Tensor:
        """Data from the model. With a name, floats and bytes are weights."""
        dtype = array.dtype.name
        if dtype == "object":
            _checked(dtype)
        if dtype not in _DTYPES or array.size == 0:
            # A foreign type is harmless until it is used, and DequantizeLinear can widen it.
            return Tensor(self, dtype, array.shape, array=array, name=name)
        expr = _constant(array, name)
        known = array if array.size <= _MOST_NUMBERS else None
        weights = [name] if name and ("float" in dtype or array.itemsize == 1) else []
        return Tensor(self, dtype, array.shape, expr, known, frozenset(weights), name)

    def call(
        self,
        op: Callable[..., Any],
        *args: Any,
        result_shape: Sequence[Dim | None] | None = None,
        **attrs: Any,
    ) -> Tensor:
        """Apply a function of `relax.op`. `result_shape` serves where TVM cannot infer one."""
        operands = list(_tensors(args))
        try:
            array, dtype = self._fold(op.__name__, args, attrs, operands, result_shape)
        except (NotFoldable, Inexact):
            return self.emit(op(*self.express(args), **attrs), result_shape)
        weights = frozenset(name for operand in operands for name in operand.weights)
        # The ops on a weight stay in the graph, so that the weight keeps its name.
        is_emitted = weights or (array.dtype == object and "float" in dtype)
        expr = self.emit(op(*self.express(args), **attrs)).expr if is_emitted else None
        return Tensor(self, dtype, array.shape, expr, array, weights)

    def elementwise(self, op: Callable[..., Any], *operands: Tensor) -> Tensor:
        shapes = [operand.shape for operand in operands]
        result = self.call(op, *operands, result_shape=self.sizes.broadcast(shapes))
        self.sizes.record_broadcast(shapes, result.shape)
        return result

    def emit(self, expr: Any, shape: Sequence[Dim | None] | None = None) -> Tensor:
        """Bind an expression of tensor type. Sizes that nobody knows get new variables."""
        variable = expr if isinstance(expr, relax.Var) else self.bind(expr)
        self.names.setdefault(variable, self.node_name)
        kind = variable.ty
        dtype = str(kind.dtype.dtype)
        if not isinstance(kind.shape, relax.ShapeExpr):
            if shape is None and kind.ndim < 0:
                raise Unsupported("the rank of its result is known only at run time")
            wanted = [None] * kind.ndim if shape is None else shape
            dims = [self.sizes.fresh(self.node_name) if size is None else size for size in wanted]
            variable = self.builder.match_cast(variable, self._type(dims, dtype))
        inferred = list(variable.ty.shape.values)
        tensor = Tensor(self, dtype, tuple(map(self.sizes.read, inferred)), variable)
        return (
            self.restate(tensor, tensor.shape) if any(map(self.sizes.is_long, inferred)) else tensor
        )

    def restate(self, tensor: Tensor, shape: Sequence[Dim]) -> Tensor:
        """The tensor with shorter formulas for its sizes than TVM inferred."""
        shape = tuple(map(self.sizes.shortened, shape))
        pattern = [unbindable(self.sizes.write(size)) for size in shape]
        kind = relax.TensorType(pattern, tensor.dtype)
        variable = self.builder.match_cast(tensor.expr, kind, RESTATED)
        return Tensor(self, tensor.dtype, shape, variable)

    def emit_all(self, expr: Any) -> list[Tensor]:
        """Bind an expression that is a tensor or a tuple of them."""
        if known := self._known(expr):
            return [known]
        expr = self.builder.normalize(expr)
        if isinstance(expr, relax.Tuple):
            return [self.emit(field) for field in expr.fields]
        if not isinstance(expr.ty, tvm.ir.TupleType):
            return [self.emit(expr)]
        whole = self.bind(expr)
        return [self.emit(relax.TupleGetItem(whole, i)) for i in range(len(whole.ty.fields))]

    def bind(self, expr: Any) -> Any:
        variable = self.builder.emit(expr)
        self.names[variable] = self.node_name
        return variable

    def express(self, item: Any) -> Any:
        """Tensors and sizes, also in lists, as TVM's expressions."""
        if isinstance(item, list | tuple):
            return [self.express(each) for each in item]
        if isinstance(item, Size):
            return self.sizes.write(item)
        if not isinstance(item, Tensor):
            return item
        expr = item.expr
        if item.array is not None:
            self._expressed[expr] = item
        return expr

    def materialize(self, tensor: Tensor) -> Any:
        """The expression for a tensor of which there is only the value."""
        array = tensor.array
        assert array is not None
        if array.dtype != object:
            _checked(tensor.dtype)
            if array.size:
                return _constant(array, tensor.name)
            # TVM cannot load a library that holds an empty constant.
            return self.bind(relax.op.zeros(array.shape, tensor.dtype))
        vector = self.emit(relax.op.shape_to_tensor(self.shape_expr(list(array.flat))))
        return vector.reshape(array.shape).cast(tensor.dtype).expr

    def shape_expr(self, shape: Sequence[Dim]) -> Any:
        return relax.ShapeExpr([self.sizes.write(_plain(size)) for size in shape])

    def dims(self, tensor: Tensor) -> Shape:
        """The elements of an integer tensor as sizes. If they are data, none may be negative."""
        if tensor.array is not None:
            self.read_weights |= tensor.weights
            return tuple(map(_plain, tensor.array.flat))
        if not isinstance(count := tensor.size, int):
            raise Unsupported("the length of a shape is known only at run time")
        dims = tuple(self.sizes.fresh(self.node_name) for _ in range(count))
        shape = self.bind(relax.op.tensor_to_shape(tensor.reshape([count]).cast("int64").expr))
        self.builder.match_cast(shape, relax.ShapeType(self.express(dims)))
        return dims

    def arange(self, count: Dim) -> Tensor:
        count = self.sizes.simplify(count)
        if isinstance(count, int) and count <= _MOST_NUMBERS:
            return self.constant(np.arange(count, dtype=np.int64))
        return self.emit(relax.op.arange(0, self.sizes.write(count), 1, "int64"), [count])

    def full(self, shape: Sequence[Dim], fill: Any, dtype: str) -> Tensor:
        return self.constant(fill, dtype).expand(shape)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        axis = parts[0].axis(axis)
        parts = [part for part in parts if part.shape[axis] != 0] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        columns = list(zip(*(part.shape for part in parts), strict=True))
        shape = [next((s for s in column if isinstance(s, int)), column[0]) for column in columns]
        parts = [self._aligned(part, shape, axis) for part in parts]
        shape[axis] = sum(columns[axis])
        return self.call(relax.op.concat, parts, axis, result_shape=shape)

    def stack(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return self.concat([part.unsqueeze([axis]) for part in parts], axis)

    def _aligned(self, part: Tensor, shape: Sequence[Dim], axis: int) -> Tensor:
        """TVM has no kernel that joins parts whose other sizes it cannot prove equal."""
        aligned = tuple(
            wanted if index != axis and {type(own), type(wanted)} == {Formula} else own
            for index, (own, wanted) in enumerate(zip(part.shape, shape, strict=True))
        )
        return part if aligned == part.shape else self.restate(part, aligned)

    def _known(self, expr: Any) -> Tensor | None:
        """The tensor with a value that an expression of TVM's own converters stands for."""
        if expr in self._expressed:
            return self._expressed[expr]
        if isinstance(expr, tvm.ir.GenericConst):
            array = constant_array(expr)
            return self.constant(array) if array.size <= _MOST_SIZES else None
        name = getattr(expr.op, "name", "") if isinstance(expr, relax.Call) else ""
        if name.rpartition(".")[2] not in ELEMENTWISE:
            return None
        operands = [tensor for tensor in map(self._known, expr.args) if tensor]
        if len(operands) < len(expr.args) or any(each.array is None for each in operands):
            return None
        return self.elementwise(
            operator.attrgetter(name.removeprefix("relax."))(relax.op), *operands
        )

    def _type(self, shape: Sequence[Dim], dtype: str) -> Any:
        return relax.TensorType(self.shape_expr(shape), dtype)

    def _fold(
        self,
        op: str,
        args: Sequence[Any],
        attrs: dict[str, Any],
        operands: Sequence[Tensor],
        shape: Sequence[Any] | None,
    ) -> tuple[np.ndarray, str]:
        arrays = _arrays(args)
        most = _MOST_SIZES if any(each.holds_sizes for each in operands) else _MOST_NUMBERS
        if shape is not None and not (is_static(shape) and math.prod(shape) <= most):
            raise NotFoldable
        dtype = operands[-1 if op == "where" else 0].dtype
        return fold(op, arrays, attrs, dtype, self.sizes.simplify)


def _plain(size: Any) -> Dim:
    return size if isinstance(size, Size) else int(size)


def _constant(array: np.ndarray, name: str | None) -> Any:
    array = np.asarray(array, to_numpy(array.dtype.name), order="C")
    return named_constant(array, name) if name else relax.const(tvm.runtime.tensor(array))


def _tensors(item: Any) -> Iterator[Tensor]:
    if isinstance(item, Tensor):
        yield item
    elif isinstance(item, list | tuple):
        for each in item:
            yield from _tensors(each)


def _arrays(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return [_arrays(each) for each in item]
    if isinstance(item, Size) or (isinstance(item, Tensor) and item.array is None):
        raise NotFoldable
    return item.array if isinstance(item, Tensor) else item
