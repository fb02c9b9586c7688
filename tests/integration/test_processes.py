"""Ctrl-C, forks, and a model that is called inside another's call."""

import signal

import numpy as np
import pytest
import tvm

import tvm_trt
from tests.support import ir
from tests.support.checks import TOLERANCE, assert_close
from tests.support.machine import FRONTEND, LLVM
from tests.support.processes import run_python
from tests.support.weighted import (
    BOUNDS,
    X,
    export_layers,
    layers_expected,
    layers_weights,
    result_of,
)
from tvm_trt_runtime import call_context
from tvm_trt_runtime.model import run_substituted
from tvm_trt_runtime.tensorrt import api

OLD, NEW = layers_weights(0), layers_weights(1)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return export_layers(tmp_path_factory.mktemp("calls") / "model.so", OLD, shapes=BOUNDS)


class Before:
    """An executor that does something else first."""

    def __init__(self, partition, action):
        self.partition, self.action = partition, action

    def run(self, *arguments):
        self.action()
        call_context.current().session.executors[self.partition].run(*arguments)


def press_ctrl_c(*_):
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("inner", ["model", "plain TVM"])
def test_a_call_inside_another_leaves_each_its_weights(
    path, inner, executor, tmp_path, monkeypatch
):
    monkeypatch.setenv("TVM_TRT_EXECUTOR", executor)
    outer, results = tvm_trt.load(path, weights=NEW), []
    if inner == "model":
        weights, other = OLD, tvm_trt.load(path)
        call = lambda: results.append(result_of(other))  # noqa: E731
    else:
        weights = layers_weights(2)
        module = tvm.runtime.load_module(str(export_layers(tmp_path / "other.so", weights)))
        machine = tvm.runtime.vm.VirtualMachine(module, tvm.cpu())
        x = tvm.runtime.tensor(X) if FRONTEND == "relax" else X
        main = machine["main"] if FRONTEND == "relax" else machine.run
        call = lambda: results.append(main(x).numpy())  # noqa: E731
    y = run_substituted(outer, {"x0": X}, [Before(0, call), Before(1, call)])["output0"]
    assert_close(y, layers_expected(X, NEW), TOLERANCE[executor])
    assert len(results) == 2
    for result in results:
        assert_close(result, layers_expected(X, weights), TOLERANCE[executor])


def test_ctrl_c_in_a_call_reaches_the_caller_and_leaves_the_model_usable(path, executor):
    model = tvm_trt.load(path, executor)
    with pytest.raises(KeyboardInterrupt):
        run_substituted(model, {"x0": X}, [Before(0, press_ctrl_c)] * 2)
    assert_close(result_of(model), layers_expected(X, OLD), TOLERANCE[executor])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_inside_tensorrt_ends_the_build(path, tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(api._log, "log", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        tvm_trt.build_engines(path, tmp_path / "built.so")
    assert not (tmp_path / "built.so").exists()


def test_ctrl_c_inside_tvm_ends_the_compilation():
    @tvm.instrument.pass_instrument
    class Interrupting:
        def run_before_pass(self, module, info):
            press_ctrl_c()

    with pytest.raises(KeyboardInterrupt), tvm.transform.PassContext(instruments=[Interrupting()]):
        tvm_trt.compile(ir.module(ir.two_engines()), target=LLVM)


FORKING = """
import os, signal, sys
import numpy as np
import tvm_trt_runtime

model = tvm_trt_runtime.load(*sys.argv[1:])
for _ in range(12):
    model.run({"x0": np.ones((3, 8), "float32")})
if not (child := os.fork()):
    signal.alarm(20)
    sys.exit(7)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
print(model.run({"x0": np.ones((3, 8), "float32")})["output0"][0, 0])
"""


def test_a_forked_child_exits(executor, tmp_path):
    done = run_python("-c", FORKING, export_layers(tmp_path / "m.so", OLD, executor), executor)
    status, value = done.stdout.split()
    assert status == "7", done.stderr
    expected = layers_expected(np.ones((3, 8), "float32"), OLD)[0, 0]
    assert_close(np.float32(value), expected, TOLERANCE[executor])
