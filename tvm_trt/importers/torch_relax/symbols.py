"""Translates PyTorch's symbolic sizes into TVM's."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import sympy
import torch
import tvm
from tvm.ir import prim

from ...lowering.sizes import written_length
from ...relax.sizes import LONGEST_SIZE, SizeTable, definition, unbindable

# By the name of the class, as sympy and PyTorch each have a Max, a Min and a Mod.
_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": prim.Max,
    "Min": prim.Min,
    "And": prim.And,
    "Or": prim.Or,
    "Equality": prim.EQ,
    "Unequality": prim.NE,
    "LessThan": prim.LE,
    "StrictLessThan": prim.LT,
    "GreaterThan": prim.GE,
    "StrictGreaterThan": prim.GT,
}
# Products with a float of a smaller denominator are exact, so integers can stand for them.
_EXACT_DENOMINATOR = 2**20


class Refused(Exception):
    """A node cannot be imported. The text says why."""


def as_prim(size: Any) -> Any:
    return prim.IntImm("int64", size) if isinstance(size, int) else size


def expression_of(size: Any) -> Any:
    is_symbolic = isinstance(size, torch.SymInt | torch.SymBool | torch.SymFloat)
    return size.node.expr if is_symbolic else sympy.sympify(size)


class Symbols:
    """The sizes of one program. A size is a Python int where it is static.

    `bind` adds a binding to the function.
    """

    def __init__(self, bind: Callable[[Any], None]) -> None:
        self._bind = bind
        self._table = SizeTable({})
        self._known: dict[Any, Any] = {}
        # For a symbol that only a size such as `2 * symbol + 1` defines, that size.
        self.derived: dict[Any, Any] = {}
        self._analyzer = tvm.sym.Analyzer()
        self._signs = tvm.sym.Analyzer()

    @contextlib.contextmanager
    def inner_scope(self) -> Iterator[None]:
        """The variables that a branch binds mean nothing after it."""
        outer = dict(self._known)
        yield
        self._known = outer

    def knows(self, expr: Any) -> bool:
        return expr in self._known or all(symbol in self._known for symbol in expr.free_symbols)

    def define(self, expr: Any, size: Any) -> None:
        self._known[expr] = size

    def declare(self, expr: Any, name: str) -> Any:
        """A new variable for a symbol, or for `a * symbol + b`, which then defines the symbol."""
        variable = self._known[expr] = tvm.ir.Var(name, "int64")
        unknown = [symbol for symbol in expr.free_symbols if symbol not in self._known]
        if len(unknown) == 1:
            offset, term = expr.as_independent(unknown[0], as_Add=True)
            factor = term / unknown[0]
            if factor.is_Integer:
                self._known[unknown[0]] = (variable - self.convert(offset)) // int(factor)
                if offset.is_Integer and factor > 0:
                    self.derived[unknown[0]] = expr
        if not any(symbol.name.startswith("u") for symbol in expr.free_symbols):
            # PyTorch traced as if no input were empty. Sizes that depend on data start with "u".
            self._signs.update(variable, tvm.sym.ConstIntBound(1, 2**31))
        return variable

    def size(self, size: Any) -> Any:
        """An int, `SymInt` or `SymBool`."""
        return size if isinstance(size, int) else _plain(self.convert(expression_of(size)))

    def simplify(self, size: Any) -> Any:
        return size if isinstance(size, int) else _plain(self._analyzer.simplify(size))

    def are_equal(self, left: Any, right: Any) -> bool:
        return bool(self._analyzer.can_prove_equal(as_prim(left), as_prim(right)))

    def position(self, index: Any, length: Any) -> Any:
        """An index that counts from the end where it is negative."""
        index = as_prim(index)
        if self._signs.can_prove(index >= 0):
            return self.simplify(index)
        from_end = prim.Max(index + length, as_prim(0))
        if self._signs.can_prove(index < 0):
            return self.simplify(from_end)
        return prim.Select(prim.LT(index, as_prim(0)), from_end, index)

    def signed_parts(self, size: Any) -> tuple[Any, Any]:
        """How far a size lies below zero, and how far above."""
        size, zero = as_prim(size), as_prim(0)
        if self._signs.can_prove(size >= 0):
            return 0, _plain(size)
        return self.simplify(prim.Max(-size, zero)), self.simplify(prim.Max(size, zero))

    def convert(self, expr: Any) -> Any:
        if expr not in self._known:
            self._known[expr] = self._shortened(self._convert(expr))
        return self._known[expr]

    def _shortened(self, size: Any) -> Any:
        """A variable for a long size. A product stays one, so that reshapes can be checked."""
        is_kept = isinstance(size, prim.Mul) or size.ty.dtype != "int64"
        if is_kept or written_length(self._table.read(size)) <= LONGEST_SIZE:
            return size
        variable = tvm.ir.Var(f"size{len(self._known)}", "int64")
        self._bind(definition(variable, size))
        self._signs.update(variable, self._signs.const_int_bound(size))
        return unbindable(variable)

    def _convert(self, expr: Any) -> Any:
        kind = type(expr).__name__
        if expr.is_Integer:
            return as_prim(int(expr))
        if kind in ("BooleanTrue", "BooleanFalse"):
            return prim.IntImm("bool", bool(expr))
        if kind in _OPERATIONS:
            return functools.reduce(_OPERATIONS[kind], map(self.convert, expr.args))
        if kind == "Not":
            return prim.Not(self.convert(expr.args[0]))
        if kind in ("Pow", "PowByNatural") and expr.args[1].is_Integer and expr.args[1] > 0:
            return functools.reduce(operator.mul, [self.convert(expr.args[0])] * int(expr.args[1]))
        if kind in ("FloorToInt", "TruncToInt", "CeilToInt"):
            top, bottom = self._ratio(expr.args[0])
            floor, ceiling = top // bottom, (top + bottom - 1) // bottom
            if kind == "TruncToInt" and not self._signs.can_prove(top >= 0):
                return prim.Select(prim.LT(top, as_prim(0)), ceiling, floor)
            return ceiling if kind == "CeilToInt" else floor
        raise Refused(f"the size {expr} cannot be expressed")

    def _ratio(self, expr: Any) -> tuple[Any, Any]:
        """A float of sizes, as a numerator and a positive denominator."""
        kind = type(expr).__name__
        if expr.is_Number and (exact := Fraction(float(expr))).denominator <= _EXACT_DENOMINATOR:
            return as_prim(exact.numerator), as_prim(exact.denominator)
        if kind == "ToFloat":
            return self.convert(expr.args[0]), as_prim(1)
        if kind == "IntTrueDiv" and expr.args[1].is_positive:
            return self.convert(expr.args[0]), self.convert(expr.args[1])
        if kind == "Mul":
            tops, bottoms = zip(*map(self._ratio, expr.args), strict=True)
            return functools.reduce(operator.mul, tops), functools.reduce(operator.mul, bottoms)
        raise Refused(f"a size depends on how the float {expr} is rounded")


def _plain(size: Any) -> Any:
    return int(size.value) if isinstance(size, prim.IntImm) else size
