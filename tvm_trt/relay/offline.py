"""Keeps Relay's builds off the network."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tvm import autotvm


def without_downloads() -> AbstractContextManager[Any]:
    """Unless tuning records are applied, each build tries to fetch some from GitHub."""
    has_records = not isinstance(autotvm.DispatchContext.current, autotvm.FallbackContext)
    return nullcontext() if has_records else autotvm.apply_history_best([])
