import json

import numpy as np
import pytest

from tests.support.subgraphs import dense
from tvm_trt_runtime import limits
from tvm_trt_runtime.errors import FormatError
from tvm_trt_runtime.format.serialize import subgraph_from_json, subgraph_to_json
from tvm_trt_runtime.format.weight_pool import Pool, write_pool
from tvm_trt_runtime.ir import Bounds
from tvm_trt_runtime.ir.primitives import PRIMITIVES
from tvm_trt_runtime.reference import executor  # noqa: F401  (it fills CONVERTERS)
from tvm_trt_runtime.reference.writer import CONVERTERS
from tvm_trt_runtime.tensorrt.build.layers import LAYERS

SUBGRAPH = dense(bounds=Bounds(1, 2, 8))
WEIGHT = 1


def read(text):
    index, chunks = write_pool(SUBGRAPH.weights())
    return subgraph_from_json(text, Pool(index, memoryview(b"".join(chunks))))


def test_a_subgraph_survives_a_round_trip_with_its_names():
    text = subgraph_to_json(SUBGRAPH)
    again = read(text)
    assert subgraph_to_json(again) == text
    assert [node.sources for node in again.nodes] == [("fc",), ("act",)]
    (weight,) = again.weights()
    assert (weight.source, weight.transforms) == ("fc.weight", ("transpose",))
    np.testing.assert_array_equal(weight.data, SUBGRAPH.weights()[0].data)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("nodes", 0, "op"), "teleport", r"nodes\[0\]: unknown primitive 'teleport'"),
        (("nodes", 0, "inputs"), [0, 99], "dangling input.*tensor 99"),
        (("nodes", 0, "inputs"), [0, 3], "dangling input.*tensor 3"),
        (("nodes", 0, "inputs"), [0], "matmul cannot take 1 operands"),
        (("nodes", 1, "outputs"), [2], "tensor 2 is defined twice"),
        (("nodes", 1, "outputs"), [], "activation gives 1 results"),
        (("nodes", 1, "attrs", "kind"), "swirl", "attrs.kind: expected one of relu"),
        (("nodes", 1, "attrs", "alpha"), "big", "expected a finite number"),
        (("nodes", 1, "attrs", "gamma"), 1, "unknown field 'gamma'"),
        (("outputs",), [-1], "dangling input"),
        (("tensors", 0, "dtype"), "int64", "matmul does not take int64"),
        (("tensors", 0, "dtype"), "float128", "unknown dtype"),
        (("tensors", 0, "shape"), [-3, 4], "invalid shape"),
        (("tensors", WEIGHT, "dtype"), "int32", "declared int32 but stored as 'float32'"),
        (("tensors", WEIGHT, "shape"), [4, 4], "needs 64 bytes but has 48"),
        (("tensors", WEIGHT, "shape"), ["n", 3], "cannot have a dynamic size"),
        (("tensors", WEIGHT, "weight", "key"), "f00", "'f00' is not in the pool"),
        (("tensors", 0, "shape"), [2**40, 4], "above the limit"),
        (("outputs",), [], "has no outputs"),
        (("nodes", 1, "attrs", "alpha"), float("nan"), "NaN is not a finite number"),
        (("bounds", "n", "min"), 9, "bounds of 'n' are out of order"),
    ],
)
def test_a_fault_is_named(path, value, message):
    data = place = json.loads(subgraph_to_json(SUBGRAPH))
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    with pytest.raises(FormatError, match=message):
        read(json.dumps(data))


@pytest.mark.parametrize("text", ["", "{", "[]", "{}", "[" * 100_000])
def test_other_text_is_refused(text):
    with pytest.raises(FormatError):
        read(text)


def test_text_past_a_limit_is_refused_before_it_is_parsed():
    # Neither text is ever closed, which the parser would complain of.
    with pytest.raises(FormatError, match="nodes, above the limit"):
        read('{"nodes":[' + '{"op":"cast"},' * (limits.MAX_SUBGRAPH_NODES + 1))
    with pytest.raises(FormatError, match="nests deeper than the limit"):
        read('{"a":[' * (limits.MAX_JSON_NESTING // 2 + 1))


def test_brackets_and_quotes_in_a_name_do_not_count_as_nesting():
    subgraph = dense()
    subgraph.inputs[0].name, subgraph.outputs[0].name = "\\", '"' + "[{" * 100
    assert read(subgraph_to_json(subgraph)).outputs[0].name == subgraph.outputs[0].name


def test_both_executors_know_every_primitive():
    assert set(LAYERS) == set(CONVERTERS) == set(PRIMITIVES.values())
