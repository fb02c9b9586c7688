"""Reads dataclasses from JSON, checking every field against its annotation."""

import dataclasses
import functools
import json
import math
import types
import typing
from typing import Any, Literal, TypeVar

import numpy as np

from ..errors import FormatError, ModelError
from ..limits import MAX_JSON_BYTES, MAX_JSON_NESTING

T = TypeVar("T")

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def to_json(record: Any) -> str:
    # Not msgspec: it writes floats and non-ASCII differently, and this text's hash finds engines.
    text = json.dumps(record, default=_fields_of, separators=(",", ":"), allow_nan=False)
    if len(text) > MAX_JSON_BYTES:
        raise ModelError(f"the model's description is above the limit of {MAX_JSON_BYTES} bytes")
    return text


def from_json(kind: type[T], text: str | bytes, where: str) -> T:
    if len(text) > MAX_JSON_BYTES:
        raise FormatError(f"{where} has {len(text)} bytes, above the limit of {MAX_JSON_BYTES}")
    try:
        encoded = text.encode() if isinstance(text, str) else text
        if _nests_too_deep(encoded):
            raise FormatError(f"{where} nests deeper than the limit of {MAX_JSON_NESTING}")
        data = json.loads(encoded.decode(), parse_float=_finite, parse_constant=_finite)
    except ValueError as error:
        raise FormatError(f"{where} is not valid JSON: {error}") from None
    return parse(kind, data, where)


def parse(kind: type[T], data: Any, where: str) -> T:
    """Turn decoded JSON into a `kind`. `where` starts the path that an error names."""
    return typing.cast(T, _parse(kind, data, where))


def _nests_too_deep(text: bytes) -> bool:
    """The parser recurses, and overflows the stack where a program has raised Python's limit."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    marks = marks[~np.logical_xor.accumulate(marks == ord('"'))]
    steps = np.zeros(256, np.int8)
    steps[list(b"[{")], steps[list(b"]}")] = 1, -1
    # Depth moves by one, so it passes the limit before it can wrap around.
    return bool(steps[marks].cumsum(dtype=np.int8).max(initial=0) > MAX_JSON_NESTING)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:60]} is not a finite number")
    return number


def _fields_of(record: Any) -> dict[str, Any]:
    kind: type = type(record)
    return {name: getattr(record, name) for name in _field_names(kind)}


@functools.cache
def _field_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def _parse(kind: Any, data: Any, where: str) -> Any:
    if kind is Any:
        return data
    if kind in (int, str, bool, type(None)) and type(data) is kind:
        return data
    if kind is float and type(data) in (int, float) and abs(data) < 1e308 and math.isfinite(data):
        return float(data)
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal and isinstance(data, str) and data in args:
        return data
    if origin is tuple and isinstance(data, list):
        return tuple(_parse(args[0], item, f"{where}[{i}]") for i, item in enumerate(data))
    if origin is dict and isinstance(data, dict):
        return {key: _parse(args[1], item, f"{where}[{key!r}]") for key, item in data.items()}
    if origin in (typing.Union, types.UnionType):
        if type(data) in args:
            return data
        return _parse(args[0], data, where)
    if dataclasses.is_dataclass(kind) and isinstance(data, dict):
        return _parse_record(kind, data, where)
    expected = f"one of {', '.join(args)}" if origin is Literal else _describe(origin or kind)
    raise FormatError(f"{where}: expected {expected}, found {repr(data)[:60]}")


def _parse_record(kind: Any, data: dict[str, Any], where: str) -> Any:
    annotations, required = _schema(kind)
    if unknown := data.keys() - annotations.keys():
        raise FormatError(f"{where}: unknown field {min(unknown)!r}")
    if missing := required - data.keys():
        raise FormatError(f"{where}: missing field {min(missing)!r}")
    return kind(**{key: _parse(annotations[key], data[key], f"{where}.{key}") for key in data})


@functools.cache
def _schema(kind: Any) -> tuple[dict[str, Any], set[str]]:
    hints, fields = typing.get_type_hints(kind), dataclasses.fields(kind)
    required = {f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING}
    return {field.name: hints[field.name] for field in fields}, required


def _describe(kind: Any) -> str:
    names = {int: "an integer", float: "a finite number", str: "a string", bool: "true or false"}
    return {**names, tuple: "a list"}.get(kind, "an object")
