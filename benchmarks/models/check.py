"""Compiles a prepared model through the public API, and compares the library with its oracle."""

from typing import Any

import numpy as np

import tvm_trt
from tvm_trt_runtime.cuda.graphs.graph_cache import CALLS_TO_SETTLE

from .catalog import Files


def compile_and_export(files: Files, target: str) -> dict[str, Any]:
    """Returns the partition report."""
    if files.entry.frontend == "relay":
        return _compile_with_relay(files, target).to_dict()
    model: Any = files.model
    if files.entry.suffix == "pt2":
        import torch

        model = torch.export.load(model)
    compiled = tvm_trt.compile(model, tvm_trt.Options(shapes=files.shapes()), target)
    compiled.export(files.library)
    return compiled.report.to_dict()


def _compile_with_relay(files: Files, target: str) -> tvm_trt.Report:
    from tvm import relay

    inputs = files.runs()[0][0]
    shapes = {name: array.shape for name, array in inputs.items()}
    if files.entry.suffix == "tflite":
        import tflite

        model = tflite.Model.GetRootAsModel(files.model.read_bytes(), 0)
        mod, params = relay.frontend.from_tflite(model, shapes)
    else:
        import onnx

        mod, params = relay.frontend.from_onnx(onnx.load(files.model), shapes)
    mod = tvm_trt.partition_for_tensorrt(mod, params)
    relay.build(mod, target=target, params=params).export_library(str(files.library))
    return tvm_trt.partition_report(mod)


def largest_error(files: Files, executor: str) -> float:
    """The largest difference over the largest value, of the worst output of the worst run.

    On the GPU, each call must also give the very same values without CUDA graphs.
    """
    model, errors = tvm_trt.load(files.library, executor), []
    on_gpu = executor == "tensorrt"
    plain = tvm_trt.load(files.library, cuda_graphs=False) if on_gpu else None
    # A race between kernels shows in some calls only.
    for inputs, expected in files.runs() * (CALLS_TO_SETTLE if on_gpu else 1):
        outputs = model.run(inputs)
        if plain:
            np.testing.assert_equal(outputs, plain.run(inputs))
        # Relay's own importers do not keep the names of outputs.
        if files.entry.frontend == "relax" and list(outputs) != list(expected):
            raise ValueError(f"the outputs are {list(outputs)}, expected {list(expected)}")
        for actual, (name, wanted) in zip(outputs.values(), expected.items(), strict=True):
            if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
                raise ValueError(
                    f"{name} is {actual.dtype}{actual.shape}, expected {wanted.dtype}{wanted.shape}"
                )
            errors.append(np.abs(actual - wanted).max() / np.abs(wanted).max())
    # Unlike Python's max, this keeps a NaN.
    return float(np.max(errors))
