"""Times typical ops that TVM runs on the GPU, each between two engines.

    python benchmarks/fallbacks.py

Each op is kept in TVM, whether or not TensorRT could take it. The first row has no such op.
"""

import functools
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tvm import relax
from tvm.relax import op

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import tvm_trt
from benchmarks.timing import interleaved_milliseconds

_SIZE = 1024
_RANDOM = np.random.default_rng(0)


def _indices(*shape: int) -> Any:
    return relax.const(_RANDOM.integers(0, _SIZE, shape), "int64")


def _pooled(x: Any) -> Any:
    return op.reshape(op.nn.avg_pool2d(op.reshape(x, [1, -1, 32, 32]), 3, 1, 1), [_SIZE, _SIZE])


# By the name of the op that stays in TVM. Each keeps the shape of its matrix.
_OPS: dict[str, Callable[[Any], Any]] = {
    "none": lambda x: x,
    "erf": op.erf,
    "nn.softmax": op.nn.softmax,
    "nn.avg_pool2d": _pooled,
    "cumsum": lambda x: op.cumsum(x, axis=1),
    "sort": op.sort,
    "take": lambda x: op.take(x, _indices(_SIZE), axis=0),
    "scatter_nd": lambda x: op.scatter_nd(x, _indices(_SIZE, 1), x, "add"),
    "scatter_elements": lambda x: op.scatter_elements(x, _indices(_SIZE, _SIZE), x, 1, "add"),
}


def _model(name: str, folder: Path) -> tvm_trt.Model:
    x = relax.Var("x", relax.TensorType([_SIZE, _SIZE], "float32"))
    first, second = (relax.const(_RANDOM.normal(0, 0.03, (_SIZE, _SIZE)), "float32") for _ in "ab")
    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        with builder.dataflow():
            middle = _OPS[name](builder.emit(op.matmul(x, first)))
            result = builder.emit_output(op.matmul(middle, second))
        builder.emit_func_output(result)
    options = tvm_trt.Options(keep_in_tvm=[] if name == "none" else [f"op:{name}"])
    tvm_trt.compile(builder.get(), options).export(folder / f"{name}.so")
    return tvm_trt.load(folder / f"{name}.so")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        models = [_model(name, Path(folder)) for name in _OPS]
    inputs = {"x": torch.randn(_SIZE, _SIZE, device="cuda")}
    calls = [functools.partial(model.run, inputs) for model in models]
    for model in models:
        model.warmup(inputs)
    times = [statistics.median(each) for each in interleaved_milliseconds(calls, 7, 100)]
    print("| Op in TVM | Call (ms) | Added by the op (ms) | One CUDA graph |")
    print("| --- | --- | --- | --- |")
    for name, model, time in zip(_OPS, models, times, strict=True):
        graph = model.why_no_cuda_graph() or "yes"
        print(f"| {name} | {time:.3f} | {time - times[0]:.3f} | {graph} |")


if __name__ == "__main__":
    main()
