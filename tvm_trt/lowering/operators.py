"""Python's operators for any kind of tensor, so that a formula is written once for all of them."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T", bound="Operators")


def _unary(op: str) -> Callable[[T], T]:
    return lambda self: self.compute(op)


def _binary(op: str) -> Callable[[T, Any], T]:
    return lambda self, other: self.compute(op, self.like(other))


def _reflected(op: str) -> Callable[[T, Any], T]:
    return lambda self, other: self.like(other).compute(op, self)


class Operators(ABC):
    @abstractmethod
    def compute(self: T, op: str, *others: T) -> T:
        """The elementwise op of this name in TVM, with this tensor as its first operand."""

    @abstractmethod
    def like(self: T, other: Any) -> T:
        """A number or size as a tensor of this dtype. A tensor stays as it is."""

    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _binary("multiply"), _reflected("multiply")
    # Integers are truncated.
    __truediv__, __rtruediv__ = _binary("divide"), _reflected("divide")
    __floordiv__, __mod__, __pow__ = _binary("floor_divide"), _binary("floor_mod"), _binary("power")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __and__, __or__ = _binary("logical_and"), _binary("logical_or")
    equals, maximum, minimum = _binary("equal"), _binary("maximum"), _binary("minimum")
    __neg__, __invert__, __abs__ = _unary("negative"), _unary("logical_not"), _unary("abs")
    floor, ceil = _unary("floor"), _unary("ceil")

    def where(self: T, condition: T, otherwise: Any) -> T:
        """This tensor where `condition` holds."""
        return condition.compute("where", self, self.like(otherwise))

    def clamp(self: T, low: Any, high: Any) -> T:
        return self.maximum(low).minimum(high)


def total(terms: Iterable[T]) -> T:
    result: T = functools.reduce(operator.add, terms)
    return result
