"""docs/api.md has every public name, signature, option, command and variable."""

import argparse
import ast
import dataclasses
import inspect
import re
from typing import get_args

import pytest

import tvm_trt
from tests.support.processes import ROOT
from tvm_trt import cli
from tvm_trt.cli.flags import add_option_flags
from tvm_trt.report import Fallback, Partition, Remedy
from tvm_trt_runtime import errors
from tvm_trt_runtime.ir import primitives

PAGE = (ROOT / "docs/api.md").read_text().replace('"', "'")
CODE = set(re.findall(r"`([^`]+)`", PAGE))
NAMES = {re.split(r"[(=]", each)[0] for each in CODE}
PACKAGES = ["tvm_trt", "tvm_trt/compat", "runtime/tvm_trt_runtime", "runtime/tvm_trt_runtime/ray"]
# A rule sees only a part of a `Value`.
CLASSES = [
    *(c for c in vars(tvm_trt).values() if inspect.isclass(c) and c is not tvm_trt.Value),
    *(Fallback, Partition, Remedy),
]


def call_of(function):
    kept = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return f"{function.__name__}{inspect.Signature(kept)}"


def flags_of(add_arguments):
    parser = argparse.ArgumentParser(add_help=False)
    add_arguments(parser)
    return {action.option_strings[-1] for action in parser._actions if action.option_strings}


@pytest.mark.parametrize("package", PACKAGES)
def test_names(package):
    # Read as text, since importing would start Ray or wrap TVM's calls.
    source = (ROOT / package / "__init__.py").read_text()
    exported = ast.literal_eval(re.search(r"__all__ = (\[.*?\])", source, re.DOTALL)[1])
    assert set(exported) - NAMES == set()


def test_members_and_signatures():
    members = {(c, name) for c in CLASSES for name in vars(c) if not name.startswith("_")}
    fields = {f.name for c in CLASSES if dataclasses.is_dataclass(c) for f in dataclasses.fields(c)}
    assert ({name for _, name in members} | fields) - NAMES == set()
    candidates = [*vars(tvm_trt).values(), *(getattr(*member) for member in members)]
    assert {call_of(each) for each in candidates if inspect.isfunction(each)} - CODE == set()


def test_options_and_their_defaults():
    defaults = dataclasses.asdict(tvm_trt.Options())
    assert {f"{name}={value!r}" for name, value in defaults.items()} - CODE == set()
    assert flags_of(add_option_flags) - CODE == set()


def test_kinds_and_errors():
    for family in ("Unary", "Activation", "Binary", "Reduce"):
        assert " ".join(get_args(getattr(primitives, f"{family}Kind"))) in CODE
    assert {name for name in vars(errors) if name.endswith("Error")} - NAMES == set()


def test_commands_and_their_flags():
    listed = {}
    for name, flags in re.findall(r"^\| `tvm-trt (\w+)[^`]*` \|([^|]*)\|", PAGE, re.MULTILINE):
        shared = flags_of(add_option_flags) if "Options" in flags else set()
        listed[name] = set(re.findall(r"--[\w-]+", flags)) | shared
    assert listed == {name: flags_of(each.add_arguments) for name, each in cli._COMMANDS.items()}


def test_variables():
    variable = r"(?:TVM_TRT|TVM_TENSORRT|TENSORRT)_[A-Z0-9_]+"
    files = [*(ROOT / "tvm_trt").rglob("*.py"), *(ROOT / "runtime").rglob("*.py")]
    read = {name for file in files for name in re.findall(f'"({variable})"', file.read_text())}
    assert read == {name for name in CODE if re.fullmatch(variable, name)}
