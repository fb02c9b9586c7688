"""Libraries that were cut or altered, and exports that do not finish. Both front ends."""

import os
import signal

import pytest
from hypothesis import given

import tvm_trt
from tests.support import ir
from tests.support.checks import assert_close
from tests.support.machine import LLVM
from tests.support.mutations import altered_bytes, randoms, seeded
from tests.support.processes import run_python
from tvm_trt_runtime.errors import FormatError, TvmTrtError
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.system.files import replacing

CASE = ir.two_engines()

KILLED_WRITER = """
import os, pathlib, signal, sys
sys.modules["tvm"] = None
from tvm_trt_runtime.system.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as scratch:
    scratch.write_bytes(b"half a library")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(scope="module")
def compiled():
    return tvm_trt.compile(ir.module(CASE), target=LLVM)


@pytest.fixture(scope="module")
def content(compiled, tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "model.so"
    compiled.export(path)
    return path.read_bytes()


def assert_runs(path):
    (x,) = CASE.feeds()[0]
    assert_close(tvm_trt.load(path, "reference").run({"x0": x})["output0"], CASE.expected(x), 1e-4)


def assert_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(FormatError):
        Library(path)


def test_damage_anywhere_is_noticed_before_any_code_runs(content, tmp_path):
    @seeded(200)
    @given(randoms)
    def check(random):
        # The seal is left out: what follows a whole seal is not its concern.
        damaged = altered_bytes(content[:-48], random) + content[-48:]
        if damaged != content:
            assert_refused(tmp_path / "bad.so", damaged)

    check()


def test_damage_to_the_seal_is_noticed(content, tmp_path):
    for position in range(len(content) - 47, len(content)):
        assert_refused(tmp_path / "bad.so", content[:position])
        flipped = bytes([content[position] ^ 1])
        assert_refused(tmp_path / "bad.so", content[:position] + flipped + content[position + 1 :])


def test_a_library_with_no_seal_loads_but_not_when_cut(content, tmp_path):
    (tmp_path / "model.so").write_bytes(content[:-48])
    assert_runs(tmp_path / "model.so")
    for size in range(0, len(content) - 48, 499):
        assert_refused(tmp_path / "bad.so", content[:size])


def test_an_export_that_fails_leaves_the_old_file(compiled, content, tmp_path, monkeypatch):
    (tmp_path / "model.so").write_bytes(content)
    monkeypatch.setenv("CXX", "false")
    with pytest.raises(TvmTrtError, match="cannot link"):
        compiled.export(tmp_path / "model.so")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_a_killed_writer_leaves_the_old_file_and_the_next_export_tidies_up(
    compiled, content, tmp_path
):
    path = tmp_path / "model.so"
    path.write_bytes(content)
    assert run_python("-c", KILLED_WRITER, path).returncode == -signal.SIGKILL
    assert (path.read_bytes(), len(os.listdir(tmp_path))) == (content, 2)
    with replacing(tmp_path / "other") as of_a_living_writer:
        of_a_living_writer.write_text("whole")
        compiled.export(path)
    assert set(os.listdir(tmp_path)) == {"model.so", "other"}
    assert_runs(path)
