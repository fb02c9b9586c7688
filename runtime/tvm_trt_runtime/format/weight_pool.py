"""The pool that holds each weight's bytes once, aligned, under its hash."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..errors import FormatError
from ..ir import dtypes
from ..ir.graph import Weight
from . import records
from .container import Chunks, padding_after


@dataclass(frozen=True)
class _Entry:
    dtype: str
    offset: int
    size: int


def write_pool(weights: Iterable[Weight]) -> tuple[str, Chunks]:
    """The pool's JSON index and its data."""
    index: dict[str, _Entry] = {}
    chunks: Chunks = []
    offset = 0
    for weight in weights:
        if weight.key not in index:
            raw = weight.raw()
            index[weight.key] = _Entry(weight.data.dtype.name, offset, len(raw))
            chunks += [raw, padding_after(len(raw))]
            offset += len(raw) + len(chunks[-1])
    return records.to_json(index), chunks


class Pool:
    """A stored pool. Its arrays are views of the stored bytes."""

    def __init__(self, index: str | bytes, data: memoryview) -> None:
        self._index = records.from_json(dict[str, _Entry], index, "weight index")
        self._data = data

    def array(self, key: str, dtype: str, shape: tuple[int, ...], where: str) -> np.ndarray:
        entry = self._index.get(key)
        if entry is None:
            raise FormatError(f"{where}: weight {key!r} is not in the pool")
        if entry.dtype != dtype:
            raise FormatError(f"{where}: weight is declared {dtype} but stored as {entry.dtype!r}")
        kind = dtypes.to_numpy(dtype)
        size = math.prod(shape) * kind.itemsize
        if entry.size != size:
            raise FormatError(
                f"{where}: weight of shape {shape} needs {size} bytes but has {entry.size}"
            )
        if not 0 <= entry.offset <= len(self._data) - size:
            raise FormatError(f"{where}: weight lies outside the pool")
        raw = np.frombuffer(self._data[entry.offset : entry.offset + size], np.uint8)
        try:
            return raw.view(kind).reshape(shape)
        except ValueError as error:
            raise FormatError(f"{where}: weight cannot have shape {shape}: {error}") from None
