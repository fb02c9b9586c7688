import numpy as np
import onnx
from safetensors.numpy import save_file

from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tvm_trt.cli import main
from tvm_trt_runtime.format.library import Library

MODEL = """
<ir_version: 8, opset_import: ["": 17]>
net (float[batch, 2] x) => (float[batch, 2] y) <float[2, 2] kernel = {1, 2, 3, 4}> {
    turned = Transpose(kernel)
    y = MatMul(x, turned)
}
"""


def test_a_stripped_library_is_built_and_run_with_a_file(executor, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x, kernel = random(3, 2), random(2, 2, seed=1)
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    save_file({"kernel": kernel}, "new.safetensors")
    np.savez("in.npz", x=x)

    def call(line):
        return main(line.split()), "".join(capsys.readouterr())

    assert call("compile model.onnx --target llvm --dim batch=1:2:4 --strip-weights")[0] == 0
    assert "Weights 1 of 1 are left out" in call("inspect model.so")[1]
    status, text = call("build model.so")
    assert status == 1 and "compiled without its weights" in text
    assert call("build model.so -o built.so --weights new.safetensors") == (0, "Wrote built.so\n")
    with Library("built.so") as built, Library("model.so") as plain:
        assert (len(built.engines), len(plain.engines)) == (1, 0)
    monkeypatch.setenv("TVM_TRT_ALLOW_BUILD", "0")
    files = "--weights new.safetensors --inputs in.npz --outputs out.npz"
    assert call(f"run built.so {files} --executor {executor}")[0] == 0
    assert_close(np.load("out.npz")["y"], x @ kernel.T, TOLERANCE[executor])


def test_one_warning_names_the_guessed_sizes_of_an_engine(tmp_path, caplog):
    text = """<ir_version: 8, opset_import: ["": 17]>
    net (float[n, m, k] x) => (float[n, m, k] y) { y = Neg(x) }"""
    model, library = str(tmp_path / "model.onnx"), str(tmp_path / "model.so")
    onnx.save(onnx.parser.parse_model(text), model)
    assert main(["compile", model, "-o", library, "--target", "llvm", "--dim", "m=1:2:4"]) == 0
    assert main(["build", library]) == 0
    (warning,) = [each for each in caplog.messages if "covers only" in each]
    assert [f"{label!r} from" in warning for label in "nmk"] == [True, False, True]


def test_a_build_that_fails_on_a_guessed_size_asks_for_bounds(tmp_path, capsys):
    text = """<ir_version: 8, opset_import: ["": 17]>
    net (float[n] x) => (float[m, 1009] y) <int64[2] rows = {-1, 1009}> {
        table = Reshape(x, rows)
        y = Softmax(table)
    }"""
    model, library = str(tmp_path / "model.onnx"), str(tmp_path / "model.so")
    onnx.save(onnx.parser.parse_model(text), model)
    command = ["compile", model, "-o", library, "--target", "llvm"]
    assert (main(command), main(["build", library])) == (0, 1)
    assert "had to guess 'n'. Bound the sizes" in capsys.readouterr().err
    assert (main([*command, "--dim", "n=1009:1009:2018"]), main(["build", library])) == (0, 0)
