"""Keeps plans and compiled kernels on disk, under a hash of all that shapes them."""

import hashlib
import logging
import os
from pathlib import Path

from ..files import replacing

_log = logging.getLogger("tvm_trt")
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def cache_folder() -> Path:
    if chosen := os.environ.get("TVM_TRT_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "tvm_trt"


def cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def read_entry(name: str) -> bytes | None:
    """The entry's content, or None if it is absent or damaged."""
    try:
        with open(cache_folder() / name, "rb") as file:
            checksum, content = file.read(_CHECKSUM_SIZE), file.read()
    except OSError:
        return None
    if hashlib.sha256(content).digest() != checksum:
        _log.warning("The cache entry %s is damaged and will be rebuilt.", name)
        return None
    return content


def write_entry(name: str, content: bytes) -> None:
    """A cache that cannot be written costs time, not the model: it only warns."""
    folder = cache_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(folder / name) as scratch, open(scratch, "wb") as file:
            file.writelines([hashlib.sha256(content).digest(), content])
    except OSError as error:
        _log.warning("The engine cache in %s cannot be written: %s", folder, error)
