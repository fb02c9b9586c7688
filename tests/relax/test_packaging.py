"""A built wheel works outside the checkout."""

import os
import shutil
import subprocess
import sys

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
