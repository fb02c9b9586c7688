"""Brings a user's model into TVM, through TVM's own frontends."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx

from tvm_trt_runtime import bridge
from tvm_trt_runtime.errors import ModelError, UnavailableError
from tvm_trt_runtime.format import records

from ..options import Options
from ..stubs import WEIGHT_NAMES
from .onnx_aliases import weight_aliases
from .onnx_checks import check_onnx
from .onnx_file import load_external_data, read_onnx

__all__ = ["import_model"]


def import_model(model: Any, options: Options) -> tuple[Any, Mapping[str, Any]]:
    """An IRModule, and the parameters to bind in it."""
    import tvm

    if isinstance(model, tvm.IRModule):
        return model, {}
    if isinstance(model, str | os.PathLike):
        return _from_onnx(read_onnx(Path(model)), options, Path(model).parent)
    if isinstance(model, onnx.ModelProto):
        check_onnx(model, "the ModelProto")
        return _from_onnx(model, options, None)
    # Whoever holds an ExportedProgram has imported torch, and nobody else should have to.
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].export.ExportedProgram):
        if bridge.installed_frontend() != "relax":
            raise UnavailableError("importing an ExportedProgram needs a TVM with Relax")
        from .torch_relax import import_exported_program

        return import_exported_program(model, options), {}
    raise ModelError(
        "expected an ONNX file or ModelProto, an ExportedProgram or an IRModule, "
        f"not {type(model).__name__}"
    )


def _from_onnx(
    model: onnx.ModelProto, options: Options, folder: Path | None
) -> tuple[Any, Mapping[str, Any]]:
    if bridge.installed_frontend() == "relay":
        from .onnx_relay import import_onnx_to_relay

        load_external_data(model, folder)
        mod, params = import_onnx_to_relay(model, options)
    else:
        from .onnx_relax import import_onnx

        mod, params = import_onnx(model, options, folder), {}
    mod["main"] = mod["main"].with_attr(WEIGHT_NAMES, records.to_json(weight_aliases(model.graph)))
    return mod, params
