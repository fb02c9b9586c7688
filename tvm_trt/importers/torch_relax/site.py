"""What a converter works with, and the table of converters."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
import tvm
from tvm import relax
from tvm.ir import prim

from tvm_trt_runtime.ir.dtypes import to_numpy

from .symbols import Symbols, as_prim

F = TypeVar("F", bound=Callable[..., Any])

# By the name of an ATen op, with its overload ("max.dim") or for all its overloads ("cat").
CONVERTERS: dict[str, Callable[..., Any]] = {}


def converter(*ops: str) -> Callable[[F], F]:
    """The function takes a `Site`, then every argument of the op's schema in order.

    For an op of several results it returns a list, with None for those that it cannot give.
    """

    def register(convert: F) -> F:
        CONVERTERS.update(dict.fromkeys(ops, convert))
        return convert

    return register


def register_family(convert: Callable[..., Any], variants: Mapping[str, Any]) -> None:
    """One converter for several ops. It takes what `variants` has for the op, then the `Site`."""
    CONVERTERS.update({op: functools.partial(convert, how) for op, how in variants.items()})


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def is_tensor(operand: Any) -> bool:
    return isinstance(getattr(operand, "ty", None), relax.TensorType)


def dtype_of(tensor: Any) -> str:
    return str(tensor.ty.dtype.dtype)


def shape_of(tensor: Any) -> list[Any]:
    sizes = tensor.ty.shape.values
    return [int(size.value) if isinstance(size, prim.IntImm) else size for size in sizes]


def rank_of(tensor: Any) -> int:
    return int(tensor.ty.ndim)


def is_static(sizes: Sequence[Any]) -> bool:
    return all(isinstance(size, int) for size in sizes)


def is_size(size: Any, number: int) -> bool:
    """`==` on a symbolic size would build an expression."""
    return isinstance(size, int) and size == number


class Site:
    """One node of the program. `dtype` and `shape` are PyTorch's, for its first result."""

    def __init__(self, builder: Any, symbols: Symbols, example: Any) -> None:
        self.builder, self.symbols = builder, symbols
        self.examples = list(example) if isinstance(example, list | tuple) else [example]

    @property
    def dtype(self) -> str:
        # TensorRT has no float64, which a Python float of sizes would be.
        is_number = isinstance(self.examples[0], torch.SymFloat)
        return "float32" if is_number else dtype_name(self.examples[0].dtype)

    @property
    def wide_dtype(self) -> str:
        """PyTorch sums 16-bit floats in float32."""
        return "float32" if self.dtype in ("float16", "bfloat16") else self.dtype

    @functools.cached_property
    def shape(self) -> list[Any]:
        return self.shape_for(self.examples[0])

    def shape_for(self, example: Any) -> list[Any]:
        return [self.symbols.size(size) for size in example.shape]

    def emit(self, expr: Any) -> Any:
        return self.builder.emit(expr) if isinstance(expr, relax.Call) else expr

    def tensor(self, operand: Any, dtype: str | None = None) -> Any:
        """A tensor, number or size as a tensor of `dtype`, by default that of the result."""
        dtype = dtype or self.dtype
        if isinstance(operand, bool | int | float | np.ndarray):
            data = np.asarray(operand).astype(to_numpy(dtype))
            return relax.const(tvm.runtime.tensor(data))
        operand = self.emit(operand)
        if not is_tensor(operand):
            sizes = relax.ShapeExpr([operand.astype("int64")])
            operand = self.reshape(relax.op.shape_to_tensor(sizes), [])
        return operand if dtype_of(operand) == dtype else self.emit(relax.op.astype(operand, dtype))

    def reshape(self, x: Any, shape: Sequence[Any]) -> Any:
        x = self.emit(x)
        if any(is_size(size, 0) for size in shape):
            # To Relax's reshape, 0 means the operand's size.
            return self.emit(relax.op.zeros(list(shape), dtype_of(x)))
        return x if self.has_shape(x, shape) else self.emit(relax.op.reshape(x, list(shape)))

    def broadcast(self, x: Any, shape: Sequence[Any]) -> Any:
        x = self.emit(x)
        return x if self.has_shape(x, shape) else self.emit(relax.op.broadcast_to(x, list(shape)))

    def permute(self, x: Any, axes: Sequence[int]) -> Any:
        is_identity = list(axes) == list(range(len(axes)))
        return self.emit(x if is_identity else relax.op.permute_dims(x, list(axes)))

    def narrow(self, x: Any, axis: int, start: Any, length: Any, step: Any = 1) -> Any:
        """`length` elements, all of which lie inside `x`."""
        shape = shape_of(x)
        if is_size(start, 0) and is_size(step, 1) and self.symbols.are_equal(length, shape[axis]):
            return x
        shape[axis] = length
        if is_size(length, 0):
            return self.reshape(x, shape)
        end = self.symbols.simplify(start + (length - 1) * step + 1)
        bounds = ([as_prim(each)] for each in (start, end, step))
        sliced = relax.op.strided_slice(x, [axis % len(shape)], *bounds, assume_inbound=True)
        return self.with_shape(self.emit(sliced), shape)

    def arange(self, length: Any) -> Any:
        return self.with_shape(self.emit(relax.op.arange(0, length, 1, "int64")), [length])

    def has_shape(self, x: Any, shape: Sequence[Any]) -> bool:
        if not isinstance(x.ty.shape, relax.ShapeExpr) or rank_of(x) != len(shape):
            return False
        return all(map(self.symbols.are_equal, shape_of(x), shape))

    def with_shape(self, x: Any, shape: Sequence[Any]) -> Any:
        """Tell TVM a shape that it could not infer."""
        if self.has_shape(x, shape):
            return x
        return self.builder.match_cast(x, relax.TensorType(list(shape), dtype_of(x)))
