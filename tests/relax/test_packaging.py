"""A built wheel works outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

import tvm_trt
from tests.support import ir
from tests.support.cases import Case
from tests.support.data import random
from tests.support.machine import target_for
from tests.support.processes import ROOT, run_python

CHECK = """
import pathlib, tvm, sys
assert tvm.get_global_func("tvm_trt.run.v1"), "import tvm loads the runtime"
assert "tvm_trt" not in sys.modules
import tvm_trt.relax, tvm_trt.importers.onnx_relax, tvm_trt_runtime.tensorrt.build.layers
for package in (tvm_trt, tvm_trt_runtime):
    assert pathlib.Path(package.__file__).is_relative_to(pathlib.Path.cwd())
"""


def sources(folder):
    return {path.relative_to(folder) for path in folder.glob("tvm_trt*/**/*.py")}


def test_a_wheel_installs_every_module_and_the_command(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    # A copy, so that no earlier build in the checkout can leak into the wheel.
    skipped = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, ignore=skipped)
    shutil.rmtree(source / "build", ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--no-compile", "-t", site, wheel], check=True)
    assert sources(site) == sources(ROOT) | sources(ROOT / "runtime")
    environment = {**os.environ, "PYTHONPATH": str(site)}
    for command in ([sys.executable, "-c", CHECK], [site / "bin" / "tvm-trt", "--version"]):
        subprocess.run(command, cwd=site, env=environment, check=True)


WITHOUT_THE_COMPILER = """
import sys
sys.modules["torch"] = None
import numpy as np, tvm_trt_runtime
model, x = tvm_trt_runtime.load(*sys.argv[1:]), np.ones((2, 4), "float32")
model.warmup()
print("tvm" in sys.modules, model.run({"x0": x})["output0"].sum())
import tvm
print(model.run({"x0": tvm.runtime.tensor(x * 2)})["output0"].sum())
"""


def test_a_library_that_leaves_nothing_to_tvm_runs_without_importing_it(executor, tmp_path):
    case = Case("twice", lambda x: ir.op.add(x, x), [random(2, 4)])
    tvm_trt.compile(ir.module(case), target=target_for(executor)).export(tmp_path / "model.so")
    done = run_python("-c", WITHOUT_THE_COMPILER, tmp_path / "model.so", executor)
    assert done.stdout.split() == ["False", "16.0", "32.0"], done.stderr


EARLY_RESULT = """
import sys
sys.modules["torch"] = None
import numpy as np
from tvm_trt_runtime import bridge
from tvm_trt_runtime.execution.results import _result_class
ours = bridge.connect()
ours.cuda_problem()
tensor = ours.from_numpy(np.arange(3), None)
(result,) = ours.as_subclass([tensor], _result_class(ours.tensor_class()))
assert result.numpy().tolist() == np.from_dlpack(result).tolist() == [0, 1, 2]
assert not isinstance(result, np.ndarray) and "tvm" not in sys.modules
assert "[0, 1, 2]" in repr(result)
import tvm
assert isinstance(result, tvm.runtime.Tensor) and result.copyto(tvm.cpu()).numpy()[2] == 2
assert not {name for name in dir(tvm.runtime.Tensor) if name[0] != "_"} - set(dir(type(result)))
assert type(tvm.runtime.tensor([1])) is tvm.runtime.Tensor
"""


def test_a_result_from_before_the_import_of_tvm_is_one_of_its_tensors():
    done = run_python("-c", EARLY_RESULT)
    assert not done.returncode, done.stderr


@pytest.mark.gpu
def test_no_request_waits_for_the_import_of_tvm(tmp_path):
    case = Case("twice", lambda x: ir.op.add(x, x), [random(2, 4)])
    tvm_trt.compile(ir.module(case), target="cuda").export(tmp_path / "model.so")
    program = """import sys, torch, tvm_trt_runtime
model, x = tvm_trt_runtime.load(sys.argv[1]), torch.ones(2, 4, device="cuda")
print(*{model(model.run({"x0": x})["output0"]).numpy().sum() for _ in range(9)})
print(model(x).sum().item(), "tvm" in sys.modules)"""
    done = run_python("-c", program, tmp_path / "model.so")
    assert done.stdout.split() == ["32.0", "16.0", "False"], done.stderr
