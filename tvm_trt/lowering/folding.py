"""Stores what derives from weights alone, for layers that are fastest with stored operands."""

from .constants import fold
from .values import Value


def stored_if_constant(value: Value) -> Value:
    return fold(value, "a constant") if value.is_constant else value
