"""Reads ONNX files and their tensors."""

import math
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from tvm_trt_runtime.errors import ModelError


def read_onnx(path: Path) -> onnx.ModelProto:
    """External data stays on disk: protobuf cannot hold more than 2 GB."""
    model = onnx.ModelProto()
    try:
        model.ParseFromString(path.read_bytes())
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    except DecodeError:
        raise ModelError(f"{path} is not an ONNX model, or is cut short") from None
    check_onnx(model, str(path))
    return model


def check_onnx(model: onnx.ModelProto, what: str) -> None:
    # Protobuf takes many files for an empty message.
    if not model.graph.output or not model.opset_import:
        raise ModelError(f"{what} is not an ONNX model, or is cut short")


def tensor_array(tensor: onnx.TensorProto, folder: Path | None) -> np.ndarray:
    """A tensor's data. `folder` holds the model file, and external data must lie below it."""
    try:
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            return np.asarray(numpy_helper.to_array(tensor))
        return _external_array(tensor, folder)
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise ModelError(f"cannot read the tensor {tensor.name!r}: {error}") from None


def _external_array(tensor: onnx.TensorProto, folder: Path | None) -> np.ndarray:
    if folder is None:
        raise ValueError("its data is in another file, so pass the model's path")
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path = (folder / entries["location"]).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise ValueError(f"its data {entries['location']!r} lies outside the model's folder")
    if not path.is_file():
        raise ValueError(f"its data file {entries['location']!r} is missing")
    dtype, shape = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.data_type)), tuple(tensor.dims)
    size, offset = math.prod(shape) * dtype.itemsize, int(entries.get("offset", 0))
    if int(entries.get("length", size)) != size or not 0 <= offset <= path.stat().st_size - size:
        raise ValueError(f"{entries['location']!r} does not hold its {size} bytes")
    return np.fromfile(path, np.uint8, size, offset=offset).view(dtype).reshape(shape)
