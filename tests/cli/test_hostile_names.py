"""Every name in this model tries to be something other than text."""

import logging
import re
import zipfile
from urllib.parse import unquote

import numpy as np
import onnx
import pytest

import tvm_trt
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.machine import target_for
from tvm_trt.cli import main
from tvm_trt.compiler import import_and_partition
from tvm_trt.frontends import frontend
from tvm_trt.targets import resolve_target
from tvm_trt_runtime.errors import InputError
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.tensorrt import profiles
from tvm_trt_runtime.tensorrt.build.plans import obtain_plan

TAIL = '/../../up"); */ %s \x1b[2J\u202e\n#error injected'
# TVM computes the float64 part, so its kernels see the input, the weight and both sizes.
MODEL = """
<ir_version: 8, opset_import: ["": 17]>
net (double[rows, columns] x) => (float[rows, columns] y) <double[1] w = {2}> {
    scaled = Mul(x, w)
    narrow = Cast<to = 1>(scaled)
    y = Tanh(narrow)
}
"""
X = random(2, 3, dtype="float64")
EXPECTED = np.tanh(2 * X).astype(np.float32)


def hostile_model():
    model = onnx.parser.parse_model(MODEL)
    graph = model.graph
    for named in (*graph.input, *graph.output, *graph.initializer, *graph.node):
        named.name += TAIL
    for info in (*graph.input, *graph.output):
        for dim in info.type.tensor_type.shape.dim:
            dim.dim_param += TAIL
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name + TAIL for name in names]
    return model


def assert_plain(text):
    assert "injected" in text
    assert "".join(re.split("[\n\t]", text)).isprintable()


def test_generated_cuda_source_has_them_as_identifiers_alone():
    target = resolve_target("cuda")
    modules = [frontend().build(import_and_partition(hostile_model(), None), target).mod]
    for module in modules:
        modules.extend(module.imports)
    (source,) = (module.inspect_source("cuda") for module in modules if module.kind == "cuda")
    assert "error_injected" in source
    assert "#error" not in source


def test_they_stay_text_from_compiling_to_running(executor, tmp_path, capfd, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, "tvm_trt")
    monkeypatch.chdir(tmp_path)
    onnx.save(hostile_model(), "model.onnx")
    np.savez("in.npz", **{f"x{TAIL}": X})
    assert main(["compile", "model.onnx", "--target", target_for(executor)]) == 0
    assert main(["inspect", "model.so"]) == 0
    run = "run", "model.so", "--executor", executor
    assert main([*run, "--inputs", "in.npz", "--outputs", "out.npz"]) == 0
    assert main(run) == 1
    with Library("model.so") as library:
        (subgraph,) = library.bundle.subgraphs
        obtain_plan(subgraph, profiles.candidates_ahead_of_time(subgraph), "none")
    for text in (*capfd.readouterr(), caplog.text):
        assert_plain(text)

    with zipfile.ZipFile("out.npz") as archive:
        (member,) = archive.namelist()
    assert "/" not in member
    assert unquote(member) == f"y{TAIL}.npy"
    assert_close(np.load("out.npz")[member], EXPECTED, TOLERANCE[executor])
    assert {path.name for path in tmp_path.iterdir()} == {
        "model.onnx", "model.so", "in.npz", "out.npz",
    }  # fmt: skip

    with pytest.raises(InputError) as caught:
        tvm_trt.load("model.so", executor).run({f"x{TAIL}": X[0]})
    assert_plain(str(caught.value))
