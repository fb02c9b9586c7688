"""Takes a model the whole way, and compares it with an oracle."""

import tempfile
from pathlib import Path

import numpy as np

import tvm_trt
from tests.support.machine import target_for
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.tensorrt import profiles
from tvm_trt_runtime.tensorrt.build.plans import obtain_plan

# The largest difference over the largest value. TensorRT multiplies float32 as TF32.
TOLERANCE = {"reference": 1e-4, "tensorrt": 3e-3, "float16": 1e-2, "bfloat16": 5e-2}


def assert_close(actual, expected, tolerance):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    tolerance = max(tolerance, TOLERANCE.get(expected.dtype.name, 0))
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    # Fill values such as -1e30 would swamp the rest, so they are compared on their own.
    fill = ~(np.abs(expected) < 1e8)
    np.testing.assert_allclose(actual[fill], expected[fill], rtol=tolerance)
    scale = np.abs(expected[~fill]).max(initial=0)
    np.testing.assert_allclose(
        actual[~fill], expected[~fill], rtol=0, atol=tolerance * scale + 1e-7
    )


def assert_placement(report, stays=None, partitions=None):
    """`stays` maps each op that must stay in TVM to a part of its reason. Nothing else may."""
    stays = stays or {}
    assert {fallback.op for fallback in report.fallbacks} == set(stays), str(report)
    for fallback in report.fallbacks:
        assert stays[fallback.op] in fallback.reason, str(report)
    if partitions is None and not stays:
        partitions = 1
    if partitions is not None:
        assert len(report.partitions) == partitions, str(report)


def build_engines(path):
    """Real TensorRT builds every partition, and infers the types that the subgraph declares."""
    with Library(path) as library:
        for subgraph in library.bundle.subgraphs:
            assert obtain_plan(subgraph, profiles.candidates_ahead_of_time(subgraph), "none").data


def check_model(model, runs, executor, *, stays=None, partitions=None, options=None):
    """Compile, export, load and run. `runs` are pairs of inputs in order and expected outputs."""
    compiled = tvm_trt.compile(model, options, target=target_for(executor))
    assert_placement(compiled.report, stays, partitions)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.so")
        compiled.export(path)
        loaded = tvm_trt.load(path, executor)
        for inputs, expected in runs:
            names = [spec.name for spec in loaded.inputs]
            outputs = loaded.run(dict(zip(names, inputs, strict=True)))
            for actual, wanted in zip(outputs.values(), expected, strict=True):
                assert_close(actual, wanted, TOLERANCE[executor])
        if executor == "reference":
            build_engines(path)
    return compiled.report
