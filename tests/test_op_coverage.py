"""The table of ops is current, and each op in it has a case in its own front end."""

import importlib
import runpy

import tvm

import tvm_trt
from tests.support import ir
from tests.support.machine import FRONTEND
from tests.support.processes import ROOT


def test_the_page_is_generated_from_the_rules():
    tool = runpy.run_path(str(ROOT / "tools" / "ops_table.py"))
    assert tool["PAGE"].read_text() == tool["updated_page"](), "run `make docs`"


def test_every_op_with_a_rule_is_offloaded_in_some_case():
    offloaded = set()
    for path in sorted((ROOT / "tests" / FRONTEND / "rules").glob("test_*.py")):
        for case in importlib.import_module(f"tests.{FRONTEND}.rules.{path.stem}").CASES:
            mod = tvm_trt.partition_for_tensorrt(ir.module(case), options=case.options)
            offloaded.update(*(each.ops for each in tvm_trt.partition_report(mod).partitions))
    assert set(ir.RULES.rules) - offloaded == set()


def test_every_listed_op_is_one_of_tvms_and_is_listed_once():
    known = {str(name).removeprefix("relax.") for name in tvm.ir.Op.list_op_names()}
    assert set(ir.RULES.rules) - known == set()
    assert set(ir.RULES.rules) & set(ir.RULES.declined) == set()
