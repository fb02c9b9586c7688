"""An importer's table of converters."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Converters(dict[str, Callable[..., Any]]):
    def register(self, *ops: str) -> Callable[[F], F]:
        def add(convert: F) -> F:
            self.update(dict.fromkeys(ops, convert))
            return convert

        return add
