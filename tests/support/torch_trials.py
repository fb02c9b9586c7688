"""Compiles the expressions of a trial as one program, and compares each element with eager's."""

import math
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.utils import _pytree as pytree

import tvm_trt
from tests.support.checks import TOLERANCE, build_engines
from tests.support.machine import target_for
from tests.support.torch_cases import Function, array, export

_NAMES = {"torch": torch, "F": torch.nn.functional, "inf": math.inf, "nan": math.nan}


def evaluate(expression, inputs):
    return pytree.tree_leaves(eval(expression, _NAMES | inputs))


def is_defined(expression, feeds):
    """A draw may give arguments, or a dtype, that PyTorch itself refuses."""
    try:
        return all(evaluate(expression, inputs) for inputs in feeds)
    except (RuntimeError, IndexError, ValueError):
        return False


def differences(trial, executor, options=None):
    """A line for each expression that misses PyTorch's values."""
    feeds = [trial.inputs, *trial.others]
    kinds = {each: kind for each, kind in trial.kinds().items() if is_defined(each, feeds)}
    assert kinds

    def model(*tensors):
        return [evaluate(each, dict(zip(trial.inputs, tensors, strict=True))) for each in kinds]

    axes = [dict.fromkeys(trial.axes.get(name, ()), torch.export.Dim.AUTO) for name in trial.inputs]
    program = export(Function(model), trial.inputs.values(), axes)
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.so")
        tvm_trt.compile(program, options, target_for(executor)).export(path)
        loaded = tvm_trt.load(path, executor)
        for inputs in feeds:
            names = [spec.name for spec in loaded.inputs]
            results = iter(
                loaded.run(dict(zip(names, map(array, inputs.values()), strict=True))).values()
            )
            for expression, kind in kinds.items():
                for expected in evaluate(expression, inputs):
                    if found := _difference(next(results), expected, kind, executor):
                        lines.append(f"{expression}: {found}")
        if executor == "reference":
            build_engines(path)
    return lines


def _difference(actual, expected, kind, executor):
    wanted = array(expected)
    if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
        return f"{actual.dtype}{actual.shape}, not {wanted.dtype}{wanted.shape}"
    if expected.is_floating_point():
        tolerance = max(TOLERANCE[executor], TOLERANCE.get(wanted.dtype.name, 0))
        tolerance *= kind != "exact"
        # A GPU may flush subnormal numbers to zero.
        floor = tolerance if kind == "absolute" else torch.finfo(expected.dtype).tiny
        actual, wanted = actual.astype("float64"), wanted.astype("float64")
        is_right = np.isclose(actual, wanted, tolerance, floor, equal_nan=True)
    else:
        is_right = actual == wanted
    wrong = list(map(tuple, np.argwhere(~is_right).tolist()))
    shown = (f"{actual[place]} for {wanted[place]} at {place}" for place in wrong[:3])
    return f"{len(wrong)} wrong, such as {'; '.join(shown)}" if wrong else None
