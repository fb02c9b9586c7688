"""Carries the container from the pass to `RunCodegen`."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tvm
from tvm import relax

from tvm_trt_runtime.format.bundle import Bundle

from ..stubs import CODEGEN, CONTAINER, REPORT, stub_symbol
from .stubs import compile_stubs

_NUMBER = "tvm_trt.partition"


class Signature(NamedTuple):
    number: int
    variable: Any
    params: list[Any]
    result: Any


def attach(mod: Any, partitions: Sequence[Signature], bundle: Bundle) -> Any:
    """Add a function for each partition to `mod`. The first one holds the container."""
    chunks = bundle.write()
    container = tvm.runtime.empty([sum(map(len, chunks))], "uint8")
    np.concatenate([np.frombuffer(c, np.uint8) for c in chunks], out=np.from_dlpack(container))
    for number, variable, params, result in partitions:
        symbol = stub_symbol(number)
        # The body has no weights: RunCodegen would store each of them a second time.
        call = relax.call_dps_packed(symbol, relax.Tuple(params), _fields(result))
        attrs = {"Codegen": CODEGEN, "global_symbol": symbol, _NUMBER: number}
        function = relax.Function(params, _body(params, call), result).with_attrs(attrs)
        mod[variable] = function.with_attr(CONTAINER, container) if number == 0 else function
    if not partitions:
        mod = mod.with_attr(CONTAINER, container)
    return mod.with_attr(REPORT, json.dumps(bundle.manifest.report))


def _fields(result: Any) -> Any:
    return list(result.fields) if isinstance(result, tvm.ir.TupleType) else result


def _body(params: list[Any], call: Any) -> Any:
    builder = relax.BlockBuilder()
    builder.begin_scope(params)
    return builder.normalize(relax.SeqExpr([], call))


def stored_container(mod: Any) -> np.ndarray:
    holder = mod if CONTAINER in mod.attrs else mod[stub_symbol(0)]
    return np.from_dlpack(holder.attrs[CONTAINER])


def stored_report(mod: Any) -> str | None:
    return str(mod.attrs[REPORT]) if REPORT in mod.attrs else None


@tvm.register_global_func(f"relax.ext.{CODEGEN}", override=True)
def _codegen(functions: Sequence[Any], options: Any, constant_names: Any) -> list[Any]:
    (container,) = (each.attrs[CONTAINER] for each in functions if CONTAINER in each.attrs)
    stubs = {str(each.attrs["global_symbol"]): int(each.attrs[_NUMBER]) for each in functions}
    return [compile_stubs(np.from_dlpack(container), stubs)]
