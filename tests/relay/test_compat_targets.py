"""A "tensorrt" target goes wherever TVM's own tests put it."""

import pytest
import tvm
from tvm import relay

from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.machine import target_for
from tvm_trt import compat, partition_report


@pytest.mark.parametrize("kind", ["graph", "vm"])
def test_one_target_serves_the_pass_and_the_executor(kind, executor, monkeypatch, caplog):
    monkeypatch.setenv("TVM_TRT_EXECUTOR", executor)
    data, weight = random(2, 8), random(4, 8, seed=1)
    x, w = relay.var("x", shape=data.shape), relay.var("w", shape=weight.shape)
    mod = tvm.IRModule.from_expr(relay.Function([x, w], relay.nn.dense(x, w)))
    tensorrt = tvm.target.Target("tensorrt -use_fp16=True")
    mod = compat.partition_for_tensorrt(mod, params={"w": weight}, target=tensorrt)
    assert list(partition_report(mod).partitions[0].precision.multiply_adds) == ["float16"]
    target = target_for(executor)
    device = tvm.cuda(0) if target == "cuda" else tvm.cpu()
    with tvm.transform.PassContext(opt_level=3):
        run = relay.create_executor(kind, mod, device, [target, tensorrt]).evaluate()
    assert_close(run(x=data, w=weight).numpy(), data @ weight.T, TOLERANCE["float16"])
    assert not [record for record in caplog.records if record.name == "tvm_trt"]
