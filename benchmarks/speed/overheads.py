"""Models so small that their time is that of a call, or of their cuts."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .cases import CUTS, ONE_OP, Case

# The nodes that stay in TVM.
CUT_NODES = "cut*"
_WIDTH = 64


def export(case: Case) -> None:
    generator = np.random.default_rng(0)
    if case.model == ONE_OP:
        nodes, weights = [helper.make_node("Tanh", ["x0"], ["y"])], []
    else:
        shape = (max(CUTS.values()) + 1, _WIDTH, _WIDTH)
        weights = np.linalg.qr(generator.normal(size=shape))[0].astype(np.float32)
        nodes = _chain(len(weights), CUTS[case.model])
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [case.batch, _WIDTH])
        for name in ("x0", "y")
    )
    constants = [numpy_helper.from_array(w, f"w{index}") for index, w in enumerate(weights)]
    graph = helper.make_graph(nodes, case.model, [x], [y], constants)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8),
        case.files.model,
    )
    samples = generator.normal(size=(2, case.batch, _WIDTH)).astype(np.float32)
    case.files.write_runs([({"x0": each}, {"y": _result(each, weights)}) for each in samples], {})


def _chain(products: int, cuts: int) -> list[onnx.NodeProto]:
    """Products with a tanh between each two. TVM computes the first `cuts` of those."""
    nodes = []
    for index in range(products - 1):
        name = f"{'cut' if index < cuts else 'tanh'}{index}"
        nodes.append(helper.make_node("MatMul", [f"x{index}", f"w{index}"], [f"p{index}"]))
        nodes.append(helper.make_node("Tanh", [f"p{index}"], [f"x{index + 1}"], name))
    return [*nodes, helper.make_node("MatMul", [f"x{products - 1}", f"w{products - 1}"], ["y"])]


def _result(x: np.ndarray, weights: np.ndarray | list[np.ndarray]) -> np.ndarray:
    if not len(weights):
        return np.tanh(x)
    for weight in weights[:-1]:
        x = np.tanh(x @ weight)
    return x @ weights[-1]
