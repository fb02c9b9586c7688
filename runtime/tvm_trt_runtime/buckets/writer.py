"""Writes the nodes of the padded subgraph, and its sizes both as shapes and as data."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ..ir import Node, Subgraph, Tensor, dtypes
from ..ir import primitives as p
from ..ir.rewriter import Editor, PassContext, constant
from ..ir.sizes import Dim, Operation, Shape, Symbol, translate
from .conditions import Conditions, Refusal
from .values import Axis, Value

T = TypeVar("T")


class Writer:
    def __init__(
        self, subgraph: Subgraph, symbols: Mapping[str, Symbol], conditions: Conditions
    ) -> None:
        self.editor = Editor(subgraph, PassContext())
        self.conditions = conditions
        # The input that the padded subgraph has more: each symbol's true size, then its padded one.
        self.sizes = Tensor("int64", (2 * len(symbols),), name="sizes")
        # The node and the operands that made each value.
        self.recipes: dict[Tensor, tuple[p.Primitive, Sequence[Value]]] = {}
        # Gathers that make padding repeat the edge, each with its operand. Few turn out needed.
        self.optional_clamps: dict[Tensor, Tensor] = {}
        self.kept_clamps: set[Tensor] = set()
        self.interpolations: set[Tensor] = set()
        self.symbols = list(symbols.values())
        self._labels: dict[Dim, str] = {symbol: label for label, symbol in symbols.items()}
        self._prefix = "#" * (1 + max(label.count("#") for label in symbols))
        self._holders = [subgraph.inputs[index] for index in subgraph.used_inputs()]
        self._made: dict[Hashable, Any] = {}
        self._scalars: dict[str, dict[Dim, Tensor]] = {"shape": {}, "true": {}, "padded": {}}

    def start(self, node: Node) -> None:
        self.editor.start(node)
        self.conditions.node = node

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made

    def is_padded(self, axis: Axis) -> bool:
        return self.conditions.is_padded(axis.size, *axis.factors)

    def emit(
        self, op: p.Primitive, operands: Sequence[Value], axes: Sequence[Axis], dtype: str = ""
    ) -> Value:
        if refusal := op.refusal([each.tensor.dtype for each in operands]):
            raise Refusal(refusal, operands[0].shape)
        result = self.result(axes, dtype or operands[0].tensor.dtype)
        self.editor.add(op, [each.tensor for each in operands], [result.tensor])
        self.recipes[result.tensor] = op, operands
        return result

    def result(self, axes: Sequence[Axis], dtype: str) -> Value:
        shape = []
        for size in (axis.size for axis in axes):
            self.conditions.add("covers", size)
            label = f"{self._prefix}{len(self._labels)}"
            shape.append(size if isinstance(size, int) else self._labels.setdefault(size, label))
        plain = (axis if self.is_padded(axis) else Axis(axis.size) for axis in axes)
        return Value(Tensor(dtype, tuple(shape)), tuple(plain))

    def shape(self, sizes: Shape) -> Value:
        """Padded sizes, for an operand that decides a shape."""
        return self._vector(sizes, "shape")

    def true(self, sizes: Shape) -> Value:
        return self._vector(sizes, "true")

    def padded(self, size: Dim) -> Value:
        """As data, so that TensorRT need not copy it from the host."""
        return self._vector((size,), "padded")

    def steps(self, size: Dim) -> Value:
        """0, 1, ... along the whole of a padded axis."""
        return self.once(size, lambda: self.emit(p.Iota(), [self.shape((size,))], [Axis(size)]))

    def binary(self, kind: p.BinaryKind, left: Value, right: Value | float) -> Value:
        """`left` has the shape of the result. Equal arithmetic is written once."""
        if not isinstance(right, Value):
            return self.binary(kind, left, self.scalar(right, left))
        dtype = "bool" if kind in p.COMPARISONS else ""
        key = kind, left, right
        return self.once(key, lambda: self.emit(p.Binary(kind), [left, right], left.axes, dtype))

    def cast(self, value: Value, dtype: str) -> Value:
        is_done = value.tensor.dtype == dtype
        return value if is_done else self.emit(p.Cast(dtype), [value], value.axes, dtype)

    def scalar(self, number: float, like: Value) -> Value:
        dtype, rank = like.tensor.dtype, len(like.axes)
        data = np.full((1,) * rank, number, dtypes.to_numpy(dtype))
        return self.once(("scalar", number, dtype, rank), lambda: fixed(constant(data)))

    def reshape(self, value: Value, axes: Sequence[Axis]) -> Value:
        return self.emit(p.Reshape(), [value, self.shape(tuple(a.size for a in axes))], axes)

    def along(self, vector: Value, axis: int, rank: int) -> Value:
        axes = [*[Axis(1)] * axis, *vector.axes, *[Axis(1)] * (rank - axis - 1)]
        return self.once((vector, axis, rank), lambda: self.reshape(vector, axes))

    def take(self, value: Value, index: int, indices: Value, axis: Axis) -> Value:
        return self.emit(
            p.Gather("axis", index), [value, indices], value.with_axis(index, axis).axes
        )

    def _vector(self, sizes: Shape, form: str) -> Value:
        def joined() -> Value:
            if all(isinstance(size, int) for size in sizes):
                return fixed(constant(np.array(sizes, np.int64)))
            parts = [translate(size, self._scalars[form], leaf, apply) for size in sizes]
            return fixed(emit(p.Concat(0), parts, [len(parts)]) if parts[1:] else parts[0])

        def leaf(size: int | Symbol) -> Tensor:
            if isinstance(size, int):
                return constant(np.array([size], np.int64))
            if form == "shape":
                holder = next(each for each in self._holders if size.name in each.shape)
                vector, place = self.editor.shape_of(holder), holder.shape.index(size.name)
            else:
                vector = self.sizes
                place = self.symbols.index(size) + len(self.symbols) * (form == "padded")
            return emit(p.Gather("axis", 0), [vector, leaf(place)], [1])

        def apply(operation: Operation, left: Tensor, right: Tensor) -> Tensor:
            return emit(p.Binary(operation), [left, right])

        emit = self.editor.emit
        return self.once((form, sizes), joined)


def fixed(tensor: Tensor) -> Value:
    return Value(tensor, tuple(Axis(int(size)) for size in tensor.shape))
