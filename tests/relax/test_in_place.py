import numpy as np
import tvm
from tvm import relax, te

import tvm_trt
from tests.support.cases import Case
from tests.support.data import random
from tests.support.relax import module


def counting(x):
    """It adds 1 to its input, and gives a new tensor as well."""
    data = te.placeholder([4])
    kernel = te.create_prim_func([data, te.compute([4], lambda i: data[i] + 1)])
    callee = relax.BlockBuilder.current().add_func(kernel.without_attr("global_symbol"), "count")
    return relax.call_tir_inplace(callee, (relax.op.exp(x),), [0, -1], [x.ty, x.ty])[1]


def test_a_kernel_that_gives_a_new_tensor_may_change_an_old_one_too(tmp_path):
    mod = module(Case("counting", counting, [random(4)]))
    tvm_trt.compile(mod, target="llvm").export(tmp_path / "model.so")
    assert "in place" in tvm_trt.load(tmp_path / "model.so", "reference").why_no_cuda_graph()


def test_a_module_that_tvm_links_for_itself_gives_no_warning(monkeypatch, caplog):
    monkeypatch.setenv("TVM_TRT_EXECUTOR", "reference")
    x = random(4)
    mod = tvm_trt.partition_for_tensorrt(module(Case("sum", lambda x: relax.op.add(x, x), [x])))
    machine = relax.VirtualMachine(
        tvm.compile(relax.transform.RunCodegen()(mod), "llvm"), tvm.cpu()
    )
    np.testing.assert_array_equal(machine["main"](tvm.runtime.tensor(x)).numpy(), 2 * x)
    assert not caplog.messages
