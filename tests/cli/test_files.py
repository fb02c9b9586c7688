"""The files and streams of a command: none is lost, and each fault has one line with its cause."""

import io
import os
import random
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from tests.support.mutations import altered_bytes
from tvm_trt.arrays import read_npz
from tvm_trt.cli import main
from tvm_trt_runtime.errors import InputError
from tvm_trt_runtime.format.library import Library

X, W = np.arange(8, dtype="float32").reshape(2, 4), np.float32([1, 2, 3, 4])
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 4096\n"
RUN = "run net.so --executor reference"
COMPILE = "net.onnx --precision fp16 --samples in.npz --rules rules.py"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
    net (float[n, 4] x) => (float[n, 4] y) { y = Mul(x, w) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    model.graph.output[0].name = model.graph.node[0].output[0] = "größe"
    external = {"save_as_external_data": True, "location": "net.data", "size_threshold": 0}
    onnx.save(model, folder / "net.onnx", **external)
    np.savez(folder / "in.npz", x=X)
    save_file({"w": W}, folder / "w.safetensors")
    (folder / "rules.py").write_text(
        'import tvm_trt\ntvm_trt.rule("erf")(lambda g, call: g.unary("erf", call.tensor(0)))\n'
    )
    assert main(f"compile {folder}/net.onnx -o {folder}/net.so --target llvm".split()) == 0
    return folder


@pytest.fixture(autouse=True)
def folder(originals, tmp_path, monkeypatch, private_rules):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def error_of(line, capsys):
    capsys.readouterr()
    assert main(line.split()) == 1
    (message,) = capsys.readouterr().err.splitlines()
    return message


@pytest.mark.parametrize(
    ("line", "inputs"),
    [
        (f"compile {COMPILE} -o", "net.onnx net.data in.npz rules.py"),
        (f"inspect {COMPILE} --html", "net.onnx in.npz"),
        ("inspect net.onnx --html", "net.data"),
        ("inspect net.so --html", "net.so"),
        ("build net.so --weights w.safetensors -o", "w.safetensors"),
        (f"{RUN} --inputs in.npz --weights w.safetensors --outputs", "net.so in.npz w.safetensors"),
    ],
)
def test_no_command_overwrites_what_it_reads(line, inputs, capsys):
    for name in inputs.split():
        os.symlink(name, f"soft-{name}")
        os.link(name, f"hard-{name}")
        before = contents()
        for output in (name, f"soft-{name}", f"hard-{name}"):
            assert f"{output} would overwrite the " in error_of(f"{line} {output}", capsys)
        assert contents() == before


def test_a_dump_that_would_hit_the_model_writes_nothing(capsys):
    os.rename("net.onnx", "partition0.onnx")
    before = contents()
    assert "would overwrite the model" in error_of("inspect partition0.onnx --dump .", capsys)
    assert contents() == before


def test_outputs_go_through_links_and_a_library_is_built_in_place():
    for link, target in {"now.so": "net.so", "out.npz": "kept.npz", "page": "kept.html"}.items():
        os.symlink(target, link)
    for line in ("build now.so", f"{RUN} --inputs in.npz --outputs out.npz"):
        assert main(line.split()) == 0
    assert main(["inspect", "net.so", "--html", "page"]) == 0
    assert all(map(os.path.islink, ("now.so", "out.npz", "page")))
    with Library("net.so") as library:
        assert len(library.engines) == 1
    np.testing.assert_array_equal(np.load("kept.npz")["größe"], X * W)
    assert "</html>" in Path("kept.html").read_text()


def test_a_link_to_the_standard_output_gets_the_file_and_no_text(capfdbinary):
    os.symlink("/proc/self/fd/1", "stdout")
    assert main(f"{RUN} --inputs in.npz --outputs stdout".split()) == 0
    out, err = capfdbinary.readouterr()
    np.testing.assert_array_equal(np.load(io.BytesIO(out))["größe"], X * W)
    assert b"float32[2, 4]" in err and os.path.islink("stdout")


@pytest.mark.parametrize("line", ["inspect net.so", "cache", "--version"])
def test_a_standard_output_that_fails_or_is_closed(line, capsys):
    with pytest.MonkeyPatch.context() as patch:
        with open(os.open("in.npz", os.O_RDONLY), "w") as unwritable:
            patch.setattr(sys, "stdout", unwritable)
            assert error_of(line, capsys).endswith("standard output: Bad file descriptor")
        patch.setattr(sys, "stdout", None)
        assert error_of(line, capsys).endswith("standard output: it is closed")


def test_a_name_outside_the_encoding_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["inspect", "net.so"]) == 0
    assert rb"Output gr\xf6\xdfe: float32[n, 4]" in sys.stdout.buffer.getvalue()


@pytest.mark.parametrize(
    "line",
    [
        "run FILE",
        "build FILE",
        "inspect FILE",
        "compile FILE",
        f"{RUN} --inputs FILE",
        "build net.so --weights FILE",
    ],
)
def test_a_git_lfs_pointer_is_named(line, capsys):
    Path("FILE").write_text(POINTER)
    assert "FILE is a Git LFS pointer" in error_of(line, capsys)


@pytest.mark.parametrize("line", [RUN, "bench net.so", "verify net.onnx --executor reference"])
def test_an_npz_file_with_other_keys_lists_both_sides(line, capsys):
    np.savez("bare.npz", X)
    assert error_of(f"{line} --inputs bare.npz", capsys).endswith(
        "input 'x' is missing: bare.npz holds 'arr_0', and the model's inputs are: 'x'. "
        "Give np.savez each array by its name"
    )


def test_each_array_is_read_as_it_was_saved():
    np.savez("all.npz", **{"x": X, "x.npy": W, "big": X.astype(">f4"), "f": np.asfortranarray(X)})
    arrays = read_npz(Path("all.npz"))
    assert all(array.dtype == np.float32 for array in arrays.values())
    np.testing.assert_equal(arrays, {"x": X, "x.npy": W, "big": X, "f": X})


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_damaged_npz_file_is_refused_or_unharmed(method):
    with zipfile.ZipFile("x.npz", "w", method) as archive, archive.open("x.npy", "w") as member:
        np.save(member, X)
    whole, refused = Path("x.npz").read_bytes(), 0
    for seed in range(300):
        Path("x.npz").write_bytes(altered_bytes(whole, random.Random(seed)))
        try:
            for array in read_npz(Path("x.npz")).values():
                np.testing.assert_array_equal(array, X)
        except InputError:
            refused += 1
    assert refused > 150


def test_an_array_too_large_for_memory_and_a_pipe_are_refused(capsys):
    with zipfile.ZipFile("vast.npz", "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**58,)}
        np.lib.format.write_array_header_1_0(member, header)
    assert "vast.npz: Unable to allocate" in error_of(f"{RUN} --inputs vast.npz", capsys)
    os.mkfifo("pipe")
    assert "not a regular file" in error_of(f"{RUN} --inputs pipe", capsys)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{RUN} --inputs a.npz --inputs b.npz", "--inputs: given twice, as a.npz and as b.npz"),
        ("compile net.onnx -o a.so --output b.so", "--output: given twice, as a.so and as b.so"),
        ("inspect net.onnx --precision fp32 --precision fp16", "--precision: given twice"),
        ("inspect net.onnx --dim n=2 --dim n=1:2:4", "--dim: given twice for 'n'"),
        ("inspect net.onnx --shape x=2x4 --shape x=3x4", "--shape: given twice for 'x'"),
    ],
)
def test_a_flag_that_would_lose_a_value_is_refused(line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert message in capsys.readouterr().err


def test_a_flag_may_repeat_its_value(capsys):
    assert main(["inspect", "net.onnx", *["--dim", "n=2", "--precision", "fp16"] * 2]) == 0
    assert "x: float32[2, 4]" in capsys.readouterr().out
