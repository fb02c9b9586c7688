"""A built wheel works outside the checkout."""

import os
import shutil
import subprocess
import sys

from tests.support.processes import ROOT

CHECK = """
import pathlib, tvm, sys
assert tvm.get_global_func("tvm_trt.run.v1"), "import tvm loads the runtime"
assert "tvm_trt" not in sys.modules
import tvm_trt.relax, tvm_trt.importers.onnx_relax, tvm_trt_runtime.tensorrt.layers
for package in (tvm_trt, tvm_trt_runtime):
    assert pathlib.Path(package.__file__).is_relative_to(pathlib.Path.cwd())
"""


def sources(folder):
    return {path.relative_to(folder) for path in folder.glob("tvm_trt*/**/*.py")}


def test_a_wheel_installs_every_module_and_the_command(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    # A copy, so that no earlier build in the checkout can leak into the wheel.
    skipped = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, ignore=skipped)
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--no-compile", "-t", site, wheel], check=True)
    assert sources(site) == sources(ROOT) | sources(ROOT / "runtime")
    environment = {**os.environ, "PYTHONPATH": str(site)}
    for command in ([sys.executable, "-c", CHECK], [site / "bin" / "tvm-trt", "--version"]):
        subprocess.run(command, cwd=site, env=environment, check=True)
