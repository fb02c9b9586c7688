"""Writes to a path that the user names, which may be a link, a pipe, a device or an input."""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import OptionsError
from .files import replacing

# The role of each, such as "the model", and its path. What is no path is passed over.
Inputs = Iterable[tuple[str, object]]


def refuse_overwriting(output: Path, inputs: Inputs) -> None:
    """`inputs` is gone through only if `output` is a file."""
    for role, source in inputs if os.path.isfile(output) else ():
        if not (isinstance(source, str | os.PathLike) and os.path.isfile(source)):
            continue
        if output.samefile(source):
            raise OptionsError(f"{output} would overwrite {role} {source}")


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path, whose content goes to where `path` leads if the block succeeds."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        mode = stat.S_IFREG
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if stat.S_ISREG(mode) and not _is_descriptor(path):
        with replacing(path.resolve()) as scratch:
            yield scratch
        return
    with tempfile.TemporaryDirectory(prefix="tvm_trt-") as folder:
        yield (scratch := Path(folder, "output"))
        with scratch.open("rb") as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)


def _is_descriptor(path: Path) -> bool:
    """/dev/stdout and /dev/fd/3 stand for a file that is open, which a rename would not reach."""
    while path.is_symlink():
        if path.parent.resolve().is_relative_to("/proc"):
            return True
        path = path.parent / path.readlink()
    return False
