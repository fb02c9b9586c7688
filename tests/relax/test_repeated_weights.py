import tvm
from tvm import relax

import tvm_trt
from tests.support.checks import assert_close
from tests.support.data import random
from tvm_trt.importers.relax_graph.naming import name_calls


def test_attached_weights_go_by_position_and_nodes_keep_their_names(tmp_path):
    x, scale, shift = (random(3, seed=seed) for seed in range(3))
    params = [relax.Var("x", relax.TensorType([3], "float32")) for _ in range(3)]
    builder = relax.BlockBuilder()
    with builder.function("main", params):
        result = builder.emit(params[0] * params[1] - params[2])
        builder.emit_func_output(result)
    attached = {"num_input": 1, "params": list(map(tvm.runtime.tensor, (scale, shift)))}
    main = name_calls(builder.get()["main"], {result: "affine"}).with_attrs(attached)
    options = tvm_trt.Options(keep_in_tvm=["op:subtract"])
    compiled = tvm_trt.compile(tvm.IRModule({"main": main}), options, "llvm")
    assert compiled.report.fallbacks[0].nodes == ("affine",)
    compiled.export(tmp_path / "model.so")
    outputs = tvm_trt.load(tmp_path / "model.so", "reference").run({"x": x})
    assert_close(outputs["output0"], x * scale - shift, 1e-6)
