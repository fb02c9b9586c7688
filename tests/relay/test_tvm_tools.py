"""Relay's own passes, executors and tools take what is partitioned for tvm_trt."""

import tarfile

import numpy as np
import onnx
import pytest
import tvm
from tvm import relay, rpc
from tvm.contrib.graph_executor import GraphModule, create

import tvm_trt
from tests.support import byoc, ir
from tests.support.checks import assert_close
from tests.support.machine import LLVM
from tests.support.processes import run_python
from tvm_trt_runtime.format.library import Library

CASE = ir.two_engines()
((X,),) = CASE.feeds()


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("TVM_TRT_EXECUTOR", "reference")


def exported(folder, **keywords):
    mod = tvm_trt.partition_for_tensorrt(ir.module(CASE))
    relay.build(mod, LLVM, **keywords).export_library(str(folder / "model.so"))
    return str(folder / "model.so")


def assert_runs(executor):
    executor.set_input("x0", X)
    executor.run()
    assert_close(executor.get_output(0).numpy(), CASE.expected(X), 1e-4)


@pytest.mark.parametrize("include_non_call_ops", [True, False])
def test_the_annotations_alone_offload_a_model(include_non_call_ops):
    mod = byoc.padded_convolution()
    partitioned = ir.stock_passes(mod, [], include_non_call_ops)
    assert len(byoc.partitions(partitioned)) == 1 and not ir.ops_outside(partitioned)
    assert_close(byoc.run(partitioned, byoc.IMAGE)[0], ir.plain_tvm(mod)(byoc.IMAGE)[0], 1e-4)


def test_the_aot_executor(tmp_path):
    library = tvm.runtime.load_module(exported(tmp_path, executor=relay.backend.Executor("aot")))
    assert_runs(tvm.runtime.executor.AotModule(library["default"](tvm.cpu())))


def test_the_rpc_server(tmp_path):
    server = rpc.Server("127.0.0.1", server_init_callback=lambda: __import__("tvm_trt_runtime"))
    try:
        remote = rpc.connect("127.0.0.1", server.port)
        remote.upload(exported(tmp_path))
        # In the Relay wheel of the tests, `remote.load_module` fails on any library.
        library = remote.get_function("tvm.rpc.server.load_module")("model.so")
        assert_runs(GraphModule(library["default"](remote.cpu())))
    finally:
        server.terminate()


def test_without_the_runtime_the_error_says_what_to_import(tmp_path):
    program = f"import tvm; tvm.runtime.load_module({exported(tmp_path)!r})"
    done = run_python("-c", program + "['default'](tvm.cpu())['run']()")
    assert done.returncode == 1 and "import tvm_trt_runtime first" in done.stderr


def test_tvmc_has_the_target(tmp_path):
    header = '<ir_version: 8, opset_import: ["": 17]>'
    text = "m (float[2,8] x0) => (float[2,8] y) { y = Tanh(x0) }"
    onnx.save(onnx.parser.parse_model(header + text), tmp_path / "model.onnx")
    flags = ["--target", f"tvm_trt -precision=fp16, {LLVM}", "-o", "model.tar", "model.onnx"]
    done = run_python("-m", "tvm_trt.tvmc", "compile", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    with tarfile.open(tmp_path / "model.tar") as package:
        (tmp_path / "model.so").write_bytes(package.extractfile("mod.so").read())
        graph = package.extractfile("mod.json").read().decode()
    with Library(tmp_path / "model.so") as library:
        assert library.bundle.manifest.options["precision"] == "fp16"
    executor = create(graph, tvm.runtime.load_module(str(tmp_path / "model.so")), tvm.cpu())
    executor.run(x0=X)
    assert_close(executor.get_output(0).numpy(), np.tanh(X), 1e-3)


def test_a_body_too_deep_for_relay_is_set_aside():
    y = x = relay.var("x", shape=X.shape)
    for _ in range(2500):
        y = relay.negative(y)
    mod = tvm_trt.partition_for_tensorrt(tvm.IRModule.from_expr(relay.Function([x], y)))
    assert_close(byoc.run(mod, X)[0], X, 0)


def test_a_partitioned_module_survives_json():
    saved = tvm.ir.save_json(tvm_trt.partition_for_tensorrt(ir.module(CASE)))
    assert_close(byoc.run(tvm.ir.load_json(saved), X)[0], CASE.expected(X), 1e-4)
