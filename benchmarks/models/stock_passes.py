"""Takes a prepared ONNX model through TVM's own BYOC passes, with our pattern table."""

import os

import numpy as np
import onnx
import tvm

import tvm_trt
from tests.support import byoc, ir
from tvm_trt.importers import import_model

from .catalog import Files


def check(files: Files, executor: str) -> tuple[int, list[str], float]:
    """The count of partitions, the ops outside them, and the largest error."""
    os.environ["TVM_TRT_EXECUTOR"] = executor
    model, (inputs, expected) = onnx.load(files.model), files.runs()[0]
    shapes = {name: list(array.shape) for name, array in inputs.items()}
    if byoc.IS_RELAX:
        # TVM's own frontend refuses the pad that PyTorch exports.
        mod, _ = import_model(model, tvm_trt.Options())
    else:
        mod, _ = tvm.relay.frontend.from_onnx(model, shapes, freeze_params=True)
    mod = ir.stock_passes(mod, tvm_trt.pattern_table())
    pairs = zip(byoc.run(mod, *inputs.values()), expected.values(), strict=True)
    errors = [np.abs(actual - wanted).max() / np.abs(wanted).max() for actual, wanted in pairs]
    return len(byoc.partitions(mod)), ir.ops_outside(mod), float(np.max(errors))
