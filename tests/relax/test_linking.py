"""A module that runs straight from TVM's build, with no export."""

import numpy as np
import tvm
from tvm import relax

import tvm_trt
from tests.support.cases import Case
from tests.support.data import random
from tests.support.relax import module


def test_a_module_that_tvm_links_for_itself_gives_no_warning(monkeypatch, caplog):
    monkeypatch.setenv("TVM_TRT_EXECUTOR", "reference")
    x = random(4)
    mod = tvm_trt.partition_for_tensorrt(module(Case("sum", lambda x: relax.op.add(x, x), [x])))
    machine = relax.VirtualMachine(
        tvm.compile(relax.transform.RunCodegen()(mod), "llvm"), tvm.cpu()
    )
    np.testing.assert_array_equal(machine["main"](tvm.runtime.tensor(x)).numpy(), 2 * x)
    assert not caplog.messages
