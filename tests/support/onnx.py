"""Builds ONNX cases from text, and checks them against onnxruntime."""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tests.support.cases import over as over
from tests.support.checks import check_model
from tests.support.data import random


@dataclasses.dataclass(frozen=True)
class Case:
    """A model in ONNX's text syntax, with three short forms.

    An operand such as `{0, -1}`, `{2.5}` or `{}` is a constant vector, and `#3` a constant scalar:
    int64, or float32 if it has a decimal point. A name such as `w8x4` or `w8x4b` is a random weight
    of that shape. The outputs are the values whose names start with `y`, unless they are listed.
    """

    name: str
    inputs: str
    body: str
    opset: int = 19
    outputs: Sequence[str] = ()
    constants: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    # For each run, the dynamic sizes and those inputs that must not be random.
    runs: Sequence[Mapping[str, object]] = ({},)
    stays: Mapping[str, str] | None = None
    partitions: int | None = None
    functions: str = ""


def build(case):
    constants = dict(case.constants)

    def literal(match):
        text = f"[{match['vector']}]" if match["scalar"] is None else match["scalar"]
        name = f"literal{len(constants)}"
        constants[name] = np.asarray(json.loads(text), "float32" if "." in text else "int64")
        return name

    body = re.sub(r"\{(?P<vector>[-\d.e, ]*)\}|#(?P<scalar>[-\d.e]+)", literal, case.body)
    for name, sizes, suffix in re.findall(r"\b(w(\d+(?:x\d+)*)([a-w]?))\b", body):
        constants.setdefault(name, random(*map(int, sizes.split("x")), seed=suffix))
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {case.opset}, "local" : 1, "com.microsoft" : 1]>'
        f"{case.name} ({case.inputs}) => () {{ {body} }} {case.functions}"
    )
    made = [name for node in model.graph.node for name in node.output if name.startswith("y")]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, case.outputs or made))
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in constants.items())
    return model


def feed(model, run):
    """The inputs of one run, by name."""
    arrays = {}
    for info in model.graph.input:
        kind = info.type.tensor_type
        dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type).name
        if info.name in run:
            arrays[info.name] = np.asarray(run[info.name], dtype)
        else:
            shape = [run[d.dim_param] if d.dim_param else d.dim_value for d in kind.shape.dim]
            arrays[info.name] = random(*shape, dtype=dtype, seed=info.name)
    return arrays


def oracle(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def check(case, executor, options=None):
    model = build(case)
    session, feeds = oracle(model), [feed(model, run) for run in case.runs]
    runs = [(list(arrays.values()), session.run(None, arrays)) for arrays in feeds]
    return check_model(
        model, runs, executor, stays=case.stays, partitions=case.partitions, options=options
    )
