"""The dynamic sizes of one model, kept in their simplest form."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tvm

from ...lowering import Unsupported, sizes
from ...lowering.broadcast import with_rank
from ...lowering.sizes import Dim, Formula, Operation, Shape, Size
from ...lowering.slicing import FAR
from ...relax.sizes import SizeTable


class Sizes:
    def __init__(self) -> None:
        self._table = SizeTable({})
        self._analyzer = tvm.sym.Analyzer()
        self._named: dict[str, Dim] = {}
        self._simplest: dict[Dim, Dim] = {}
        # TVM's own form of a size, which it can compare with the shapes that it infers.
        self._inferred: dict[Dim, Any] = {}
        # For a size that broadcasting made, the sizes that went into it.
        self._sources: dict[Dim, frozenset[Dim]] = {}

    def named(self, name: str) -> Dim:
        if name not in self._named:
            self._named[name] = self.read(tvm.ir.Var(name, "int64"))
        return self._named[name]

    def fresh(self, origin: str) -> Dim:
        """A size that a `match_cast` is about to define."""
        return self.named(f"{origin}#{len(self._named)}")

    @contextlib.contextmanager
    def inner_scope(self) -> Iterator[None]:
        """The sizes that a branch defines mean nothing after it."""
        sources, inferred = dict(self._sources), dict(self._inferred)
        yield
        self._sources, self._inferred = sources, inferred

    def read(self, expr: Any) -> Dim:
        if isinstance(expr, tvm.ir.Var) and not self._table.knows(expr):
            self._analyzer.update(expr, tvm.sym.ConstIntBound(0, FAR))
        size = self.simplify(self._table.read(expr))
        if isinstance(size, Formula):
            self._inferred.setdefault(size, expr)
        return size

    def write(self, size: Dim) -> Any:
        size = self.simplify(size)
        return self._inferred[size] if size in self._inferred else self._table.write(size)

    def simplify(self, size: Dim) -> Dim:
        if not isinstance(size, Formula):
            return size
        if size not in self._simplest:
            simplest = self._table.read(self._analyzer.simplify(self._table.write(size)))
            self._simplest[size] = self._simplest[simplest] = self._simplest.get(simplest, simplest)
        return self._simplest[size]

    def quotient(self, dividend: Iterable[Dim], divisor: Iterable[Dim]) -> Dim:
        """One product over another that divides it. TVM cannot cancel their common factors."""
        above, below = _factors(dividend), _factors(divisor)
        for factor in [each for each in below if isinstance(each, Size)]:
            if factor in above:
                above.remove(factor)
                below.remove(factor)
        numbers = [math.prod(f for f in side if isinstance(f, int)) for side in (above, below)]
        common = math.gcd(*numbers) or 1
        top, bottom = (
            sizes.product(f for f in side if isinstance(f, Size)) * (number // common)
            for side, number in zip((above, below), numbers, strict=True)
        )
        return self.simplify(top // sizes.maximum(bottom, 1))

    def broadcast(self, shapes: Sequence[Shape]) -> list[Dim | None]:
        """The shape that these broadcast to, with None for a size that only the run decides."""
        return [self._broadcast(column) for column in _columns(shapes)]

    def record_broadcast(self, shapes: Sequence[Shape], result: Shape) -> None:
        """Remember new sizes, so that broadcasting the same ones again makes no more."""
        for column, size in zip(_columns(shapes), result, strict=True):
            if isinstance(size, Size) and size not in column:
                self._sources.setdefault(size, self._all_sources(column))

    def _all_sources(self, column: Iterable[Dim]) -> frozenset[Dim]:
        return frozenset().union(*(self._sources.get(size, [size]) for size in column))

    def _broadcast(self, column: Sequence[Dim]) -> Dim | None:
        numbers = sorted(size for size in column if isinstance(size, int))
        if len(numbers) > 1:
            raise Unsupported(f"sizes {numbers[0]} and {numbers[1]} do not broadcast")
        if numbers or len(column) < 2:
            return (numbers or column or [1])[0]
        # A table of 512 positions, cut to length n, has min(n, 512) rows: with n, that gives n.
        unclamped = {self.simplify(_without_limits(size)) for size in column}
        if len(unclamped) == 1 and unclamped <= set(column):
            return unclamped.pop()
        sources = self._all_sources(column)
        return next((size for size, known in self._sources.items() if known == sources), None)


def _columns(shapes: Sequence[Shape]) -> list[list[Dim]]:
    """For each axis, the distinct sizes other than 1."""
    rank = max(map(len, shapes))
    columns = zip(*(with_rank(shape, rank) for shape in shapes), strict=True)
    return [[size for size in dict.fromkeys(column) if size != 1] for column in columns]


def _factors(product: Iterable[Dim]) -> list[Dim]:
    found: list[Dim] = []
    for size in product:
        if isinstance(size, Formula) and size.operation == "mul":
            found += _factors([size.left, size.right])
        else:
            found.append(size)
    return found


def _without_limits(size: Dim) -> Dim:
    def apply(operation: Operation, left: Dim, right: Dim) -> Dim:
        is_limit = operation == "min" and isinstance(right, int) and right > 0
        return left if is_limit else sizes.combine(operation, left, right)

    known: dict[Dim, Dim] = {}
    return sizes.translate(size, known, lambda leaf: leaf, apply)
