"""A tensor of the model being imported, with the operations that converters are written in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import tvm
from tvm import relax
from tvm.relax import op

from ...lowering import Unsupported, sizes
from ...lowering.sizes import Dim, Shape

if TYPE_CHECKING:
    from .graph import Graph


def _binary(function: Any, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def apply(self: Tensor, other: Any) -> Tensor:
        operands = [self, self.like(other)]
        return self.graph.elementwise(function, *(operands[::-1] if reflected else operands))

    return apply


def reshape(data: Any, shape: Sequence[Any]) -> Any:
    """Unlike `relax.op.reshape`, this takes 0 for a size."""
    return relax.Call(tvm.ir.Op.get("relax.reshape"), [data, relax.ShapeExpr(shape)])


@dataclass(eq=False, repr=False)
class Tensor:
    graph: Graph
    dtype: str
    shape: Shape
    # None until a tensor that was evaluated at import is used as data.
    _expr: Any = None
    # The value, if it is small and follows from constants and sizes alone.
    array: np.ndarray | None = None
    # The weights that `array` derives from, which a user may want to refit.
    weights: frozenset[str] = frozenset()
    name: str | None = None

    __add__, __radd__ = _binary(op.add), _binary(op.add, reflected=True)
    __sub__, __rsub__ = _binary(op.subtract), _binary(op.subtract, reflected=True)
    __mul__, __rmul__ = _binary(op.multiply), _binary(op.multiply, reflected=True)
    # Integers are truncated.
    __truediv__, __rtruediv__ = _binary(op.divide), _binary(op.divide, reflected=True)
    __floordiv__, __mod__ = _binary(op.floor_divide), _binary(op.floor_mod)
    __pow__ = _binary(op.power)
    __lt__, __le__ = _binary(op.less), _binary(op.less_equal)
    __gt__, __ge__ = _binary(op.greater), _binary(op.greater_equal)
    __and__, __or__ = _binary(op.logical_and), _binary(op.logical_or)
    __xor__, equals = _binary(op.logical_xor), _binary(op.equal)
    maximum, minimum = _binary(op.maximum), _binary(op.minimum)

    @property
    def expr(self) -> Any:
        if self._expr is not None:
            return self._expr
        expr = self.graph.materialize(self)
        # A variable is not kept: the next use may be outside this `if`.
        if not isinstance(expr, relax.Var):
            self._expr = expr
        return expr

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return self.graph.sizes.simplify(sizes.product(self.shape))

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def holds_sizes(self) -> bool:
        return self.array is not None and self.array.dtype == object

    @property
    def is_constant(self) -> bool:
        return self.array is not None and not self.holds_sizes

    def values(self, what: str) -> list[Any]:
        """The elements as Python numbers. `what` names the tensor if they are not known."""
        if self.size == 0:
            return []
        if self.array is None or self.holds_sizes:
            raise Unsupported(f"{what} must be constant, but is known only at run time")
        self.graph.read_weights |= self.weights
        return list(self.array.ravel().tolist())

    def axis(self, axis: int, added: int = 0) -> int:
        """`axis` counted from the front, in a tensor that has `added` more axes."""
        rank = self.rank + added
        if not -rank <= axis < rank:
            raise Unsupported(f"there is no axis {axis} in a tensor of rank {rank}")
        return axis % rank

    def like(self, other: Any) -> Tensor:
        """A number or size as a tensor of this dtype."""
        return other if isinstance(other, Tensor) else self.graph.constant(other, self.dtype)

    def apply(self, function: Callable[..., Any], *args: Any, **attrs: Any) -> Tensor:
        return self.graph.call(function, self, *args, **attrs)

    def __neg__(self) -> Tensor:
        return self.apply(op.negative)

    def __invert__(self) -> Tensor:
        return self.apply(op.logical_not)

    def __abs__(self) -> Tensor:
        return self.apply(op.abs)

    def __matmul__(self, other: Tensor) -> Tensor:
        batches = [self.shape[:-2], other.shape[:-2]]
        batch = self.graph.sizes.broadcast(batches)
        shape = [*batch, *self.shape[-2:-1], *(other.shape[-1:] if other.rank > 1 else ())]
        product = self.apply(op.matmul, other, result_shape=shape)
        self.graph.sizes.record_broadcast(batches, product.shape[: len(batch)])
        return product

    def where(self, condition: Tensor, otherwise: Any) -> Tensor:
        """This tensor where `condition` holds."""
        return self.graph.elementwise(op.where, condition, self, self.like(otherwise))

    def clamp(self, low: Any, high: Any) -> Tensor:
        return self.maximum(low).minimum(high)

    def wrapped(self, extent: Dim | Shape) -> Tensor:
        """These indices, with the negative ones counted from the end."""
        if self.is_constant and min(self.values("indices"), default=0) >= 0:
            return self
        return (self + extent).where(self < 0, self)

    def cast(self, dtype: str) -> Tensor:
        if dtype == self.dtype:
            return self
        if "float8" in dtype or "float8" in self.dtype:
            raise Unsupported("TVM's casts to and from float8 get zeros and NaN wrong")
        return self.apply(op.astype, dtype)

    def reshape(self, shape: Iterable[Dim]) -> Tensor:
        shape = tuple(map(self.graph.sizes.simplify, shape))
        return self if shape == self.shape else self.apply(reshape, shape)

    def flatten(self) -> Tensor:
        return self.reshape([self.size])

    def unsqueeze(self, axes: Sequence[int]) -> Tensor:
        shape = list(self.shape)
        for axis in sorted(self.axis(axis, len(axes)) for axis in axes):
            shape.insert(axis, 1)
        return self.reshape(shape)

    def squeeze(self, axes: Iterable[int]) -> Tensor:
        dropped = set(map(self.axis, axes))
        return self.reshape(size for axis, size in enumerate(self.shape) if axis not in dropped)

    def along(self, axis: int, rank: int) -> Tensor:
        """This vector, shaped to broadcast along one axis of a tensor."""
        return self.reshape([self.size, *[1] * (rank - axis - 1)])

    def permute(self, axes: Iterable[int]) -> Tensor:
        axes = list(map(self.axis, axes))
        return self if axes == list(range(self.rank)) else self.apply(op.permute_dims, axes)

    def expand(self, shape: Iterable[Dim]) -> Tensor:
        shape = tuple(map(self.graph.sizes.simplify, shape))
        if shape == self.shape:
            return self
        return self.apply(op.broadcast_to, shape, result_shape=shape)

    def take(self, indices: Tensor, axis: int) -> Tensor:
        """No index may be negative."""
        shape = [*self.shape[:axis], *indices.shape, *self.shape[axis + 1 :]]
        return self.apply(op.take, indices, axis, result_shape=shape)

    def slice(self, axis: int, start: Dim, stop: Dim, step: int = 1) -> Tensor:
        """For 0 <= start <= stop <= size, and a positive step."""
        start, stop = map(self.graph.sizes.simplify, (start, stop))
        if (start, stop, step) == (0, self.shape[axis], 1):
            return self
        if start == stop:
            # TVM refuses an empty slice.
            shape = [*self.shape[:axis], 0, *self.shape[axis + 1 :]]
            return self.graph.full(shape, 0, self.dtype)
        return self.apply(op.strided_slice, [axis], [start], [stop], [step], assume_inbound=True)

    def at(self, index: int, axis: int = 0) -> Tensor:
        return self.slice(axis, index, index + 1).squeeze([axis])
