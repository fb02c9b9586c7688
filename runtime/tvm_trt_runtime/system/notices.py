"""Warnings that would otherwise repeat with each partition or call."""

import functools
import logging

_log = logging.getLogger("tvm_trt")


@functools.lru_cache(64)
def warn_once(message: str) -> None:
    _log.warning("%s", message)
