"""`tvm-trt inspect --dump` and `--html`, of a model and of its library, in either front end."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support.checks import assert_close
from tests.support.data import random
from tests.support.machine import LLVM
from tvm_trt.cli import main
from tvm_trt.report import dump, read_dump
from tvm_trt_runtime.errors import FormatError
from tvm_trt_runtime.reference.executor import ReferenceExecutor

# "w0" and "t0_0" are also names that the ONNX writer makes up.
MODEL = """
<ir_version: 8, opset_import: ["": 13]>
net (float[batch, 32] image, float[batch, 32] t0_0) => (float[batch, 32] w0) {
    product = MatMul(image, kernel)
    sum = Add(product, t0_0)
    grown = Exp(sum)
    again = MatMul(grown, kernel)
    w0 = Tanh(again)
}
"""
KERNEL, X, Y = random(32, 32) / 8, random(3, 32, seed=1), random(3, 32, seed=2)
CUT = "--keep-in-tvm", "op:exp"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    model = onnx.parser.parse_model(MODEL)
    model.graph.initializer.append(onnx.numpy_helper.from_array(KERNEL, "kernel"))
    for node in model.graph.node:
        node.name = f"/net/{node.output[0]}"
    onnx.save(model, folder / "model.onnx")
    assert (
        tvm_trt("compile", folder / "model.onnx", "-o", folder / "model.so", "--target", LLVM, *CUT)
        == 0
    )
    return folder


def tvm_trt(*words):
    return main(list(map(str, words)))


def run_onnx(path, *arrays):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, arrays, strict=True)))[0]


def run_json(path, *arrays):
    return ReferenceExecutor(read_dump(path)).evaluate(arrays)[0]


def check_dump(folder, tolerance=1e-5):
    for run, suffix in ((run_onnx, "onnx"), (run_json, "json")):
        first = run(folder / f"partition0.{suffix}", X, Y)
        assert_close(first, X @ KERNEL + Y, tolerance)
        second = run(folder / f"partition1.{suffix}", np.exp(first))
        assert_close(second, np.tanh(np.exp(first) @ KERNEL), tolerance)


def test_a_model_and_its_library_give_the_same_files_and_json(files, tmp_path, capsys):
    written = []
    for name, flags in (("model.onnx", CUT), ("model.so", ())):
        folder, page = tmp_path / name / "new", tmp_path / f"{name}.html"
        assert (
            tvm_trt("inspect", files / name, "--json", "--dump", folder, "--html", page, *flags)
            == 0
        )
        report = json.loads(capsys.readouterr().out)
        assert report["fallbacks"][0]["nodes"] == ["/net/grown"]
        assert report["remedies"][0]["partitions"] == 1
        contents = {path.name: path.read_bytes() for path in folder.iterdir()}
        written.append((contents, page.read_text().replace(name, "")))
    assert written[0] == written[1]
    check_dump(folder)
    graph = onnx.load(folder / "partition0.onnx").graph
    assert graph.input[0].name == "image"
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param
    assert "kernel" in [each.name for each in graph.initializer]
    assert any("/net/product" in node.name for node in graph.node)


def test_a_dump_in_half_precision_rounds(files, tmp_path):
    assert (
        tvm_trt("inspect", files / "model.onnx", "--dump", tmp_path, "--precision", "fp16", *CUT)
        == 0
    )
    check_dump(tmp_path, 5e-3)
    result = run_onnx(tmp_path / "partition1.onnx", X)
    np.testing.assert_array_equal(result, result.astype("float16"))


def test_large_weights_go_beside_the_onnx_file(files, tmp_path, monkeypatch):
    monkeypatch.setattr(dump, "INLINE_BYTES", KERNEL.nbytes - 1)
    assert tvm_trt("inspect", files / "model.so", "--dump", tmp_path) == 0
    assert (tmp_path / "partition0.onnx.data").stat().st_size == KERNEL.nbytes
    check_dump(tmp_path)
    (tmp_path / "partition0.weights").unlink()
    with pytest.raises(FormatError, match=r"cannot read .*partition0\.weights"):
        read_dump(tmp_path / "partition0.json")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--html model.so", "model.so would overwrite the model"),
        ("--html absent/page.html", "cannot write absent/page.html"),
        ("--html .", "cannot write ."),
        ("--dump model.onnx", "cannot write model.onnx"),
        ("--rules absent.py", "compiled already"),
    ],
)
def test_a_mistake_gets_an_error_and_changes_nothing(files, flags, message, monkeypatch, capsys):
    monkeypatch.chdir(files)
    before = {path: path.read_bytes() for path in files.iterdir()}
    assert tvm_trt("inspect", "model.so", *flags.split()) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in files.iterdir()} == before


def test_a_library_without_its_weights_is_not_dumped(files, tmp_path, capsys):
    library = tmp_path / "bare.so"
    assert (
        tvm_trt("compile", files / "model.onnx", "-o", library, "--target", LLVM, "--strip-weights")
        == 0
    )
    assert tvm_trt("inspect", library, "--dump", tmp_path / "dump") == 1
    assert "compiled without its weights" in capsys.readouterr().err
    assert not (tmp_path / "dump").exists()
