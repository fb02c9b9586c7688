"""The README's examples run. With no GPU they run for the CPU, on the reference executor."""

import re
import shlex

import numpy as np
import onnx
import pytest

from tests.support.checks import assert_close
from tests.support.machine import FRONTEND, target_for
from tests.support.processes import ROOT
from tvm_trt.cli import main

MODEL = """
<ir_version: 8, opset_import: ["": 13]>
net (float[batch, 3, 224, 224] image) => (float[batch, 3, 1, 1] scores) {
    squashed = Tanh(image)
    scores = GlobalAveragePool(squashed)
}
"""
EXPECTED = np.full((4, 3, 1, 1), np.tanh(1), "float32")
OTHER_FRONTEND = {"relax": "import relay", "relay": "import relax"}[FRONTEND]


def examples(language):
    found = re.findall(f"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    return [block for block in found if OTHER_FRONTEND not in block]


@pytest.fixture
def target(executor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TVM_TRT_EXECUTOR", executor)
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    return target_for(executor)


@pytest.mark.parametrize("number", range(2))
def test_python_example(number, target):
    code = examples("python")[number].replace('target="cuda"', f"target={target!r}")
    names = {}
    exec(code if target == "cuda" else code.replace('device("cuda")', 'device("cpu")'), names)
    outputs = names["outputs"]
    assert_close(
        outputs["scores"] if isinstance(outputs, dict) else outputs.numpy(), EXPECTED, 1e-3
    )


def test_command_line_example(target):
    np.savez("in.npz", image=np.ones((4, 3, 224, 224), "float32"))
    (block,) = examples("sh")
    for line in block.splitlines():
        assert main([target if word == "cuda" else word for word in shlex.split(line)[1:]]) == 0
    assert_close(np.load("out.npz")["scores"], EXPECTED, 1e-3)


def test_every_page_is_listed_and_every_link_leads_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    linked = {
        (page.parent / link).resolve()
        for page in pages
        for link in re.findall(r"\]\((?!http)([\w./-]+)[)#]", page.read_text())
    }
    assert {path for path in linked if not path.exists()} == set()
    assert set(pages[1:]) <= linked
