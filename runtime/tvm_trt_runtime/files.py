"""Writes files so that no reader ever sees half of one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds.

    Renaming also keeps a process alive that has the old library loaded.
    """
    with tempfile.TemporaryDirectory(prefix=".tvm_trt-", dir=path.parent) as folder:
        scratch = Path(folder, path.name)
        yield scratch
        os.replace(scratch, path)
