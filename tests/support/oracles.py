"""An oracle for ops that plain TVM gets right only at fixed sizes."""

import importlib
from dataclasses import replace

from tests.support.cases import Dynamic
from tests.support.machine import FRONTEND


def against_fixed_sizes(cases):
    """The cases, with plain TVM compiling the dynamic ones anew for each run's sizes."""
    support = importlib.import_module(f"tests.support.{FRONTEND}")

    def oracle(case):
        def run(*arrays):
            return support.plain_tvm(support.module(replace(case, inputs=arrays)))(*arrays)

        return run

    return [
        replace(case, expected=oracle(case))
        if not case.expected and any(isinstance(each, Dynamic) for each in case.inputs)
        else case
        for case in cases
    ]
