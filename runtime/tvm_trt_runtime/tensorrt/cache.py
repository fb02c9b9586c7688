"""Keeps plans and compiled kernels on disk, under a hash of all that shapes them.

A cache that cannot be used costs time, not the model: it only warns.
"""

import fcntl
import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..config import cache_folder, cache_limit
from ..system import progress
from ..system.files import remove_leftovers, replacing
from ..system.notices import warn_once

_CHECKSUM_SIZE = hashlib.sha256().digest_size
# The folder is the user's choice and may hold other files. Only these are ever deleted.
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}\.(plan|kernels|checked)")
_LOCK_NAME = re.compile(r"[0-9a-f]{64}\.building")


class Entry(NamedTuple):
    last_used: float
    name: str
    size: int


def cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def read_entry(name: str) -> bytes | None:
    """The entry's content, or None if it is absent, damaged or not to be trusted."""
    folder = cache_folder()
    try:
        if not _is_trusted(folder, folder.stat()):
            return None
        # A buffer would copy a plan once more.
        with open(folder / name, "rb", buffering=0) as file:
            if not _is_trusted(folder / name, os.fstat(file.fileno())):
                return None
            checksum, content = file.read(_CHECKSUM_SIZE), file.read()
    except OSError:
        return None
    if _checksum(name, content) != checksum:
        warn_once(f"The cache entry {folder / name} is damaged and will be rebuilt.")
        return None
    with suppress(OSError):
        os.utime(folder / name)
    return content


def write_entry(name: str, content: bytes) -> None:
    folder, limit = cache_folder(), cache_limit()
    if _CHECKSUM_SIZE + len(content) > limit:
        if limit:
            warn_once(f"{len(content) / 1e6:.1f} MB exceed TVM_TRT_CACHE_LIMIT_MB: not cached.")
        return
    try:
        if _prepare(folder):
            with replacing(folder / name) as scratch, open(scratch, "wb", opener=_private) as file:
                file.writelines([_checksum(name, content), content])
            _remove_idle_locks(folder)
            _evict(folder, limit, spared=name)
    except OSError as error:
        warn_once(f"The engine cache in {folder} cannot be written: {error.strerror}")


@contextmanager
def building(key: str) -> Iterator[None]:
    """Let one thread of one process in at a time. The kernel frees the lock of a killed one."""
    folder = cache_folder()
    with ExitStack() as held:
        # With no cache to share, there is nothing to wait for. `write_entry` gives the warning.
        with suppress(OSError), progress.step("Waiting for another process to build the engine"):
            if cache_limit() and _prepare(folder):
                held.enter_context(_lock(folder / f"{key}.building", fcntl.LOCK_EX))
        yield


def entries() -> list[Entry]:
    """From the most recently used to the least."""
    found = []
    for path in _files(cache_folder(), _ENTRY_NAME):
        # Another process may have evicted it by now.
        with suppress(FileNotFoundError):
            if stat.S_ISREG((status := path.lstat()).st_mode):
                found.append(Entry(status.st_mtime, path.name, status.st_size))
    return sorted(found, reverse=True)


def clear() -> list[Entry]:
    """Delete every entry, and return them. Builds that are under way go on."""
    folder = cache_folder()
    remove_leftovers(folder)
    _remove_idle_locks(folder)
    deleted = entries()
    for entry in deleted:
        (folder / entry.name).unlink(missing_ok=True)
    return deleted


def _evict(folder: Path, limit: int, spared: str) -> None:
    total = 0
    for entry in sorted(entries(), key=lambda entry: entry.name != spared):
        total += entry.size
        if total > limit:
            (folder / entry.name).unlink(missing_ok=True)


@contextmanager
def _lock(path: Path, operation: int) -> Iterator[None]:
    """The holder deletes the file as it leaves, so a waiter may wake on a file that is gone."""
    while True:
        with open(path, "ab", opener=_private) as file:
            fcntl.flock(file, operation)
            if not _is_at(path, file.fileno()):
                continue
            try:
                yield
            finally:
                with suppress(OSError):
                    path.unlink()
                # Closing is not enough: a child that was forked meanwhile shares the lock.
                fcntl.flock(file, fcntl.LOCK_UN)
            return


def _is_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False


def _remove_idle_locks(folder: Path) -> None:
    for path in _files(folder, _LOCK_NAME):
        with suppress(OSError), _lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
            pass


def _files(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    names = os.listdir(folder) if folder.exists() else []
    return [folder / name for name in names if pattern.fullmatch(name)]


def _prepare(folder: Path) -> bool:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return _is_trusted(folder, folder.stat())


def _is_trusted(path: Path, status: os.stat_result) -> bool:
    """A plan is code, so whoever can write one can run code in this process."""
    if status.st_uid not in (0, os.geteuid()):
        problem = "it belongs to another user"
    elif status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        problem = "other users can write to it (mend that with chmod go-w)"
    else:
        return True
    warn_once(f"The engine cache does not use {path}: {problem}.")
    return False


def _private(path: str, flags: int) -> int:
    """Plans hold the model's weights."""
    return os.open(path, flags, 0o600)


def _checksum(name: str, content: bytes) -> bytes:
    """It covers the name, so that an entry never serves under another key."""
    checksum = hashlib.sha256(name.encode())
    checksum.update(content)
    return checksum.digest()
