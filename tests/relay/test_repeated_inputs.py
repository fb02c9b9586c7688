from tvm.relay.testing import lstm

import tvm_trt
from tests.support import ir
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random


def test_each_step_of_relays_own_lstm_gets_its_data(executor, tmp_path):
    mod, weights = lstm.get_workload(iterations=2, num_hidden=4)
    variables = mod["main"].params
    arrays = [random(*v.checked_type.concrete_shape, seed=at) for at, v in enumerate(variables)]
    named = [(v.name_hint, array) for v, array in zip(variables, arrays, strict=True)]
    params = {name: array for name, array in named if name in weights}
    first, second = (array for name, array in named if name == "data")
    partitioned = tvm_trt.partition_for_tensorrt(mod, params)
    ir.export_with_stock_calls(partitioned, tmp_path / "model.so", executor, use_vm=True)
    results = tvm_trt.load(tmp_path / "model.so", executor).run({"data": first, "data_1": second})
    assert_close(results["output0"], ir.plain_tvm(mod)(*arrays)[0], TOLERANCE[executor])
