"""Where an export goes, and what it says when the machine lacks something. Both front ends."""

import os
import resource
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import onnx
import pytest

import tvm_trt
from tests.support.checks import assert_close
from tests.support.data import random
from tests.support.machine import LLVM
from tests.support.onnx import Case, build, oracle
from tvm_trt_runtime.errors import BuildError, OptionsError, UnavailableError

MODEL = build(Case("net", "float[2, 512] x", "a = MatMul(x, w512x512) y = Neg(a)", opset=17))
MODEL.ir_version = 8
X = random(2, 512)


@pytest.fixture(scope="module")
def compiled():
    return tvm_trt.compile(MODEL, target=LLVM)


def assert_runs(path):
    result = tvm_trt.load(path, "reference").run({"x": X})["y"]
    assert_close(result, oracle(MODEL).run(None, {"x": X})[0], 1e-4)


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_an_export_spares_the_files_of_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy = onnx.ModelProto.FromString(MODEL.SerializeToString())
    onnx.save(copy, "net.onnx", save_as_external_data=True, location="net.data")
    os.symlink("net.data", "soft.so")
    os.link("net.onnx", "hard.so")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    compiled = tvm_trt.compile("net.onnx", target=LLVM)
    monkeypatch.chdir(tmp_path.parent)
    for path in before:
        with pytest.raises(OptionsError, match="would overwrite the model"):
            compiled.export(path)
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize("is_dangling", [False, True])
def test_a_link_is_written_through(compiled, tmp_path, is_dangling):
    target, link = tmp_path / "store" / "v1.so", tmp_path / "current.so"
    target.parent.mkdir()
    if not is_dangling:
        target.write_text("old")
    link.symlink_to("store/v1.so")
    compiled.export(link)
    assert link.is_symlink()
    assert_runs(target)


def test_a_pipe_is_written_through(compiled, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    # While the first end is open, the reader neither waits to open nor sees the end.
    with open(pipe, "r+b", 0) as idle, open(pipe, "rb") as reader, ThreadPoolExecutor() as pool:
        with idle:
            received = pool.submit(reader.read)
            compiled.export(pipe)
        (tmp_path / "copy.so").write_bytes(received.result())
    assert stat.S_ISFIFO(pipe.lstat().st_mode)
    assert_runs(tmp_path / "copy.so")


def test_a_folder_and_a_ring_of_links_are_refused(compiled, tmp_path):
    (tmp_path / "ring").symlink_to("ring")
    for path, cause in ((tmp_path, "Is a directory"), (tmp_path / "ring", "symbolic links")):
        with pytest.raises(BuildError, match=cause):
            compiled.export(path)
    assert (tmp_path / "ring").is_symlink()


def test_a_temporary_folder_without_room_is_named(compiled, tmp_path):
    message = "cannot write to the temporary folder .*: File too large.* TMPDIR"
    with files_of_at_most(2**19):
        with pytest.raises(BuildError, match=message):
            compiled.export(tmp_path / "model.so")
        # Here the weight is among TVM's constants, and not in the container.
        with pytest.raises(BuildError, match=message):
            tvm_trt.compile(MODEL, tvm_trt.Options(keep_in_tvm=["op:MatMul"]), LLVM)
    assert not os.listdir(tmp_path)


def test_a_linker_without_room_gets_one_line(compiled, tmp_path, monkeypatch):
    (linker := tmp_path / "linker").write_text('#!/bin/sh\nulimit -f 8\nexec g++ "$@"\n')
    linker.chmod(0o700)
    monkeypatch.setenv("CXX", str(linker))
    with pytest.raises(BuildError, match=r"^cannot write \S+model.so: File [\w ]+$"):
        compiled.export(tmp_path / "model.so")


def test_a_missing_compiler_is_named(compiled, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "absent++")
    with pytest.raises(UnavailableError, match=r"C\+\+ compiler, and CXX is 'absent\+\+'"):
        compiled.export(tmp_path / "model.so")
    monkeypatch.delenv("CXX")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UnavailableError, match=r"compiler: install .*g\+\+"):
        tvm_trt.compile(MODEL, target=LLVM).export(tmp_path / "model.so")
