"""The binary container: a versioned header, a checksum and named, aligned sections."""

import hashlib
import struct
from collections.abc import Mapping
from dataclasses import dataclass

from ..errors import FormatError
from . import records

MAGIC = b"\x89tvm_trt\r\n\x1a\npack"
FORMAT_VERSION = 1
ALIGNMENT = 64

# magic, format version, length of the section table, total length, SHA-256 of all that follows
_HEADER = struct.Struct("<16sIIQ32s")
HEADER_SIZE = _HEADER.size

Chunks = list[bytes | memoryview]


@dataclass(frozen=True)
class Header:
    table_size: int
    total_size: int
    checksum: bytes


@dataclass(frozen=True)
class _Extent:
    offset: int
    size: int


def padding_after(size: int) -> bytes:
    return bytes(-size % ALIGNMENT)


def write_container(sections: Mapping[str, Chunks]) -> Chunks:
    """The container in pieces, so that weights are not copied on their way to a file."""
    extents: dict[str, _Extent] = {}
    body: Chunks = []
    offset = 0
    for name, chunks in sections.items():
        size = sum(map(len, chunks))
        extents[name] = _Extent(offset, size)
        body += [*chunks, padding_after(size)]
        offset += size + len(body[-1])
    table = records.to_json(extents).encode()
    table += b" " * len(padding_after(len(table)))
    checksum = hashlib.sha256(table)
    for chunk in body:
        checksum.update(chunk)
    total = HEADER_SIZE + len(table) + offset
    return [_HEADER.pack(MAGIC, FORMAT_VERSION, len(table), total, checksum.digest()), table, *body]


def read_header(data: bytes | memoryview) -> Header:
    if bytes(data[: len(MAGIC)]) != MAGIC:
        raise FormatError("this is not a tvm_trt container")
    if len(data) < HEADER_SIZE:
        raise FormatError("the container is cut short")
    _, version, table_size, total_size, checksum = _HEADER.unpack_from(data)
    if version != FORMAT_VERSION:
        raise FormatError(
            f"the container has format version {version}, and this tvm_trt reads version "
            f"{FORMAT_VERSION}: upgrade tvm_trt"
        )
    return Header(table_size, total_size, checksum)


def read_container(data: memoryview) -> dict[str, memoryview]:
    """The sections of the container that `data` starts with."""
    header = read_header(data)
    if len(data) < header.total_size:
        raise FormatError(f"the container is cut short: {len(data)} of {header.total_size} bytes")
    content = data[HEADER_SIZE : header.total_size]
    if hashlib.sha256(content).digest() != header.checksum:
        raise FormatError("the container is damaged: its checksum does not match")
    table, body = bytes(content[: header.table_size]), content[header.table_size :]
    sections = {}
    for name, extent in records.from_json(dict[str, _Extent], table, "section table").items():
        if not 0 <= extent.offset <= extent.offset + extent.size <= len(body):
            raise FormatError(f"section {name!r} lies outside the container")
        sections[name] = body[extent.offset : extent.offset + extent.size]
    return sections
