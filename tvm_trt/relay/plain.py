"""Builds a Relay module with TVM alone, as the original that `verify` compares with."""

from typing import Any

from .codegen import build
from .partition import _prepared


def build_plain(mod: Any, target: Any) -> Any:
    return build(_prepared(mod), target)
