"""Writes files so that no reader ever sees half of one."""

import errno
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SCRATCH_PREFIX = ".tvm_trt-"
# A writer holds this file's lock, which the kernel releases when the writer dies.
_WRITER_LOCK = "tvm_trt-writer.lock"
_SECONDS_TO_TAKE_LOCK = 60


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds.

    Renaming also keeps a process alive that has the old library loaded.
    """
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "it is not a regular file")
    remove_leftovers(path.parent)
    folder = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=path.parent))
    try:
        with open(folder / _WRITER_LOCK, "wb") as lock:
            # Where the file system has no locks, nobody can take this for a leftover either.
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            scratch = folder / path.name
            yield scratch
            # Or a power cut could leave the new name on an empty file.
            with open(scratch, "rb") as written:
                os.fsync(written.fileno())
            os.replace(scratch, path)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_leftovers(folder: Path) -> None:
    """Delete what killed users of `replacing` left in `folder`."""
    for scratch in folder.glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(OSError):
            status = scratch.lstat()
            # A writer that has written nothing may be about to take its lock.
            is_old = time.time() - status.st_mtime > _SECONDS_TO_TAKE_LOCK
            if status.st_uid == os.geteuid() and (is_old or len(os.listdir(scratch)) > 1):
                with open(scratch / _WRITER_LOCK, "r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(scratch)
