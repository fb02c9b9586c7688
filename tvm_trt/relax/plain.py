"""Builds a Relax module with TVM alone, as the original that `verify` compares with."""

from typing import Any

from .codegen import build
from .interface import bind_params


def build_plain(mod: Any, target: Any) -> Any:
    return build(bind_params(mod.clone(), {}), target)
