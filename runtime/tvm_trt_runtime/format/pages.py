"""Keeps large read-only data in file mappings, whose memory the system can take back."""

import bisect
import ctypes
import mmap
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .container import padding_after

# Less than this is not worth a file descriptor.
_SPILL_BYTES = 16 * 2**20

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class _Mapping(NamedTuple):
    start: int
    end: int
    path: str


def file_at(address: int) -> Path | None:
    """The file that is mapped, read-only, at an address."""
    mapping = _find(_file_mappings(), address)
    return Path(mapping.path) if mapping else None


def release(arrays: Iterable[np.ndarray]) -> None:
    """Free the memory of those arrays that are views of a file. A later read brings it back."""
    large = [a for a in arrays if a.nbytes >= mmap.PAGESIZE and a.flags.c_contiguous]
    mappings = _file_mappings() if large else []
    for array in large:
        start = array.ctypes.data
        if mapping := _find(mappings, start):
            first = start + -start % mmap.PAGESIZE
            size = min(start + array.nbytes, mapping.end) - first
            _madvise(first, size - size % mmap.PAGESIZE, mmap.MADV_DONTNEED)


def private_copies(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Compact copies. Many bytes go to a nameless file, so that `release` can free them."""
    if sum(array.nbytes for array in arrays) >= _SPILL_BYTES:
        try:
            return _spilled(arrays)
        except OSError:
            pass  # With no room on disk they stay in memory.
    return [array.copy(order="C") for array in arrays]


def _spilled(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    offsets = []
    with tempfile.TemporaryFile(prefix="tvm_trt-") as file:
        for array in arrays:
            offsets.append(file.tell())
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            file.write(padding_after(array.nbytes))
        file.flush()
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return [
        np.frombuffer(content, np.uint8, array.nbytes, offset)
        .view(array.dtype)
        .reshape(array.shape)
        for array, offset in zip(arrays, offsets, strict=True)
    ]


def _file_mappings() -> list[_Mapping]:
    """Only the read-only ones: dropping the pages of any other could lose data."""
    try:
        lines = Path("/proc/self/maps").read_text(errors="surrogateescape").split("\n")
    except OSError:
        return []
    found = []
    for fields in (line.split(maxsplit=5) for line in lines):
        if len(fields) == 6 and "w" not in fields[1] and fields[5].startswith("/"):
            start, end = (int(each, 16) for each in fields[0].split("-"))
            found.append(_Mapping(start, end, fields[5]))
    return found


def _find(mappings: Sequence[_Mapping], address: int) -> _Mapping | None:
    index = bisect.bisect(mappings, address, key=lambda mapping: mapping.start)
    return mappings[index - 1] if index and address < mappings[index - 1].end else None
