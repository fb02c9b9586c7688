"""Brings a user's model into TVM, through TVM's own frontends."""

from collections.abc import Mapping
from typing import Any

from tvm_trt_runtime.errors import ModelError

from ..options import Options

__all__ = ["import_model"]


def import_model(model: Any, options: Options) -> tuple[Any, Mapping[str, Any]]:
    """An IRModule, and the parameters to bind in it."""
    import tvm

    if isinstance(model, tvm.IRModule):
        return model, {}
    raise ModelError(
        "expected an ONNX file or ModelProto, an ExportedProgram or an IRModule, "
        f"not {type(model).__name__}"
    )
