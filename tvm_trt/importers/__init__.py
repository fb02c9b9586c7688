"""Brings a user's model into TVM, through TVM's own frontends."""

import importlib.util
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx

from tvm_trt_runtime import bridge
from tvm_trt_runtime.errors import ModelError, OptionsError, UnavailableError
from tvm_trt_runtime.format import records

from ..options import Options
from ..stubs import SOURCE_MODULES, WEIGHT_NAMES
from .onnx_aliases import weight_aliases
from .onnx_checks import check_onnx
from .onnx_file import load_external_data, read_onnx
from .onnx_graphs import in_order
from .onnx_modules import source_modules

__all__ = ["as_exported", "import_model", "is_module"]


def is_module(model: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


def as_exported(model: Any, options: Options, inputs: Any = None) -> Any:
    """A PyTorch module or a .pt2 file as an `ExportedProgram`, and any other model as it is."""
    if inputs is not None and not is_module(model):
        raise OptionsError(f"inputs are for a torch.nn.Module, not for a {type(model).__name__}")
    if is_module(model):
        return _torch_importer().export_module(model, inputs, options)
    if isinstance(model, str | os.PathLike) and Path(model).suffix == ".pt2":
        return _torch_importer().load_program(Path(model))
    return model


def import_model(model: Any, options: Options) -> tuple[Any, Mapping[str, Any]]:
    """An IRModule, and the parameters to bind in it."""
    if bridge.installed_frontend() == "relay":
        if options.seed is not None or options.demote_float64:
            raise UnavailableError("the options seed and demote_float64 need a TVM with Relax")
        return _import(model, options)
    from .relax_graph.emitter import with_kernels
    from .relax_options import with_seed, without_float64

    mod, _ = _import(model, options)
    mod = mod if mod is model else with_kernels(mod)
    return with_seed(without_float64(mod) if options.demote_float64 else mod, options.seed), {}


def _import(model: Any, options: Options) -> tuple[Any, Mapping[str, Any]]:
    import tvm

    model = as_exported(model, options)
    if isinstance(model, tvm.IRModule):
        return model, {}
    if isinstance(model, str | os.PathLike):
        return _from_onnx(read_onnx(Path(model)), options, Path(model).parent)
    if isinstance(model, onnx.ModelProto):
        check_onnx(model, "the ModelProto")
        return _from_onnx(model, options, None)
    # Whoever holds an ExportedProgram has imported torch, and nobody else should have to.
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.export.ExportedProgram):
        return _torch_importer().import_exported_program(model, options), {}
    raise ModelError(
        "expected an ONNX file or ModelProto, a torch.nn.Module, a .pt2 file, "
        f"an ExportedProgram or an IRModule, not {type(model).__name__}"
    )


def _torch_importer() -> Any:
    if bridge.installed_frontend() != "relax":
        raise UnavailableError("importing an ExportedProgram needs a TVM with Relax")
    if not importlib.util.find_spec("torch"):
        raise UnavailableError("a .pt2 file needs PyTorch. Install it with: pip install torch")
    from . import torch_relax

    return torch_relax


def _from_onnx(
    model: onnx.ModelProto, options: Options, folder: Path | None
) -> tuple[Any, Mapping[str, Any]]:
    model = in_order(model)
    if bridge.installed_frontend() == "relay":
        from .onnx_relay import import_onnx_to_relay

        load_external_data(model, folder)
        mod, params = import_onnx_to_relay(model, options)
    else:
        from .onnx_relax import import_onnx

        mod, params = import_onnx(model, options, folder), {}
    mod["main"] = mod["main"].with_attr(WEIGHT_NAMES, records.to_json(weight_aliases(model.graph)))
    if modules := source_modules(model.graph):
        mod["main"] = mod["main"].with_attr(SOURCE_MODULES, json.dumps(modules))
    return mod, params
