"""Writes a model's file, its inputs and its oracle's outputs."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import nn

from .catalog import Arrays, Files
from .recipe import Recipe, Tensors, recipe_of

DYNAMO = {"dynamo": True, "opset_version": 18}


def prepare(files: Files) -> None:
    entry = files.entry
    recipe = recipe_of(files)
    if entry.frontend == "relay":
        recipe = _with_fixed_sizes(recipe)
    inputs = [as_arrays(run) for run in recipe.runs]
    outputs = [as_arrays(recipe.module(**run)) for run in recipe.runs]
    if entry.suffix == "pt2":
        torch.export.save(_exported(recipe), files.model)
    elif entry.suffix == "tflite":
        files.model.write_bytes(recipe.module.to_tflite(**recipe.runs[0]))
    else:
        write_onnx(recipe.module, recipe.runs[0], list(outputs[0]), files.model, _exporter(recipe))
        outputs = _onnxruntime_outputs(files.model, inputs, outputs)
    files.write_runs(list(zip(inputs, outputs, strict=True)), _shapes(recipe))


def as_arrays(tensors: Tensors) -> Arrays:
    return {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}


def _with_fixed_sizes(recipe: Recipe) -> Recipe:
    """`relay.build` takes no dynamic sizes."""
    shapes = [[tensor.shape for tensor in run.values()] for run in recipe.runs]
    runs = [run for run, each in zip(recipe.runs, shapes, strict=True) if each == shapes[0]]
    return Recipe(recipe.module, runs)


def _shapes(recipe: Recipe) -> dict[str, object]:
    def shape(name: str, point: int) -> list[int]:
        sizes = list(recipe.runs[0][name].shape)
        for axis, label in recipe.axes[name].items():
            sizes[axis] = recipe.bounds[label][point]
        return sizes

    return {name: [shape(name, point) for point in range(3)] for name in recipe.axes}


def _exported(recipe: Recipe) -> torch.export.ExportedProgram:
    dims = {
        label: torch.export.Dim(label, min=low, max=high)
        for label, (low, _, high) in recipe.bounds.items()
    }
    sample, shapes = recipe.runs[0], torch.export.ShapesCollection()
    for name, axes in recipe.axes.items():
        shapes[sample[name]] = {axis: dims[label] for axis, label in axes.items()}
    # PyTorch 2.11 cannot prove some guards that always hold, such as min(n, 2 * n) == n in Qwen.
    return torch.export.export(
        recipe.module,
        (),
        sample,
        dynamic_shapes=shapes,
        prefer_deferred_runtime_asserts_over_guards=True,
    )


class _Positional(nn.Module):
    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, inputs: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        return tuple(self.model(**dict(zip(self.names, inputs, strict=True))).values())


def _exporter(recipe: Recipe) -> dict[str, Any]:
    if not recipe.axes:
        # Relay's importer dates from the exporter that traces, and from its opsets.
        return {"dynamo": False, "opset_version": 14}
    return {**DYNAMO, "dynamic_shapes": ([recipe.axes[name] for name in recipe.runs[0]],)}


def write_onnx(
    module: nn.Module, sample: Tensors, outputs: list[str], path: Path, exporter: dict[str, Any]
) -> None:
    torch.onnx.export(
        _Positional(module, list(sample)).eval(),
        (list(sample.values()),),
        path,
        input_names=list(sample),
        output_names=outputs,
        external_data=False,
        **exporter,
    )


def _onnxruntime_outputs(path: Path, inputs: list[Arrays], eager: list[Arrays]) -> list[Arrays]:
    """Also checks that the file is still the model, at every size."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    # Its optimiser takes a pad of zeros for the padding of a max pool, which is another value.
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    results = []
    for feed, expected in zip(inputs, eager, strict=True):
        results.append(dict(zip(expected, session.run(list(expected), feed), strict=True)))
        for name, array in expected.items():
            limit = 1e-4 * np.abs(array).max()
            np.testing.assert_allclose(results[-1][name], array, rtol=0, atol=limit, err_msg=name)
    return results
