"""Builds a Relay module with TVM alone, as the original that `verify` compares with."""

from typing import Any

from .codegen import build
from .modules import normalized_copy


def build_plain(mod: Any, target: Any) -> Any:
    return build(normalized_copy(mod), target)
