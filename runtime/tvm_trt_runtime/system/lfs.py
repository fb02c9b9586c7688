"""Recognizes the pointer that a clone without Git LFS has in place of a large file."""

import os

_FIRST_LINE = b"version https://git-lfs.github.com/spec/"


def is_lfs_pointer(path: str | os.PathLike[str]) -> bool:
    """False also for what cannot be read: the caller's own read says why."""
    # Reading a pipe would take its content, or wait for ever.
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return file.read(len(_FIRST_LINE)) == _FIRST_LINE
    except OSError:
        return False


def lfs_pointer_message(path: str | os.PathLike[str]) -> str:
    return f"{path} is a Git LFS pointer, not the file itself: run `git lfs pull` in its repository"
