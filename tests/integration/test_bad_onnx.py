"""ONNX files that are damaged, past a limit, or point outside their folder. Both front ends."""

import os

import numpy as np
import onnx
import pytest
from hypothesis import given
from onnx import helper, numpy_helper

from tests.support.data import random
from tests.support.mutations import altered_bytes, randoms, seeded
from tvm_trt import Options
from tvm_trt.compiler import import_and_partition
from tvm_trt.frontends import stored_bundle
from tvm_trt.importers.onnx_checks import check_onnx
from tvm_trt.importers.onnx_file import external_data_files
from tvm_trt_runtime import limits
from tvm_trt_runtime.errors import ModelError, TvmTrtError
from tvm_trt_runtime.format import records

HEADER = '<ir_version: 8, opset_import: ["": 17, "local": 1]>'
NET = f"""{HEADER}
net (float[n, 1, 4, 4] x) => (float[n, 2] y)
<float[2, 1, 1, 1] k = {{1, 2}}, int64[2] s = {{0, -1}}> {{
    c = Conv<strides = [2, 2]>(x, k)
    p = MaxPool<kernel_shape = [2, 2]>(c)
    r = Reshape(p, s)
    y = Softmax<axis = 1>(r)
}}"""
WEIGHT = random(4, 3)


def partition(model):
    return stored_bundle(import_and_partition(model, Options()))


def with_body(body, functions=""):
    return onnx.parser.parse_model(
        f"{HEADER} net (float[2, 4] x) => (float[2, 3] y) {{ {body} }} {functions}"
    )


def test_an_altered_file_gets_only_our_errors(tmp_path):
    content, outcomes = onnx.parser.parse_model(NET).SerializeToString(), set()

    @seeded(250)
    @given(randoms)
    def check(random):
        (tmp_path / "model.onnx").write_bytes(altered_bytes(content, random))
        try:
            partition(tmp_path / "model.onnx")
            outcomes.add("taken")
        except TvmTrtError:
            outcomes.add("refused")

    check()
    assert outcomes == {"taken", "refused"}


def test_a_file_that_is_too_large_or_has_no_end_is_not_read(tmp_path):
    with open(tmp_path / "vast.onnx", "wb") as file:
        file.truncate(limits.MAX_ONNX_FILE_BYTES + 1)
    os.mkfifo(tmp_path / "pipe.onnx")
    for name, message in (("vast.onnx", "limit of 2 GiB"), ("pipe.onnx", "not a regular file")):
        with pytest.raises(ModelError, match=message):
            partition(tmp_path / name)


def chain_of_functions(count, calls):
    """Each function calls the next one `calls` times."""
    bodies = [f"b = local.F{number + 1}(a) " * calls for number in range(count)] + ["b = Neg(a)"]
    head = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    return " ".join(f"{head} F{n} (a) => (b) {{ {body} }}" for n, body in enumerate(bodies))


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (chain_of_functions(12, 10), "more nodes than the limit"),
        (chain_of_functions(limits.MAX_ONNX_NESTING, 1), "deeper than the limit"),
        (chain_of_functions(1, 1).replace("local.F1", "local.F0"), "deeper than the limit"),
    ],
    ids=["vast", "deep", "recursive"],
)
def test_functions_count_as_if_expanded(functions, message):
    with pytest.raises(ModelError, match=message):
        partition(with_body("y = local.F0(x)", functions))


def test_graphs_nest_up_to_a_limit():
    body = "y = Neg(x)"
    for _ in range(limits.MAX_ONNX_NESTING):
        body = f"y = Loop<body = inner () => (float y) {{ {body} }}>(x)"
    check_onnx(with_body(body), "the model")
    with pytest.raises(ModelError, match="deeper than the limit"):
        partition(with_body(f"y = Loop<body = inner () => (float y) {{ {body} }}>(x)"))


def test_the_limits_are_above_real_models():
    model = with_body("y = Neg(x) " * 100_000)
    weight = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[10**9])
    check_onnx(model, "the model")
    weight.dims.append(10**9)
    with pytest.raises(ModelError, match="more weights than the limit"):
        check_onnx(with_weight(weight), "the model")


def test_what_load_would_refuse_is_not_compiled(monkeypatch):
    fill = "s = Constant<value = int64[3] {10000000, 1000000, 1}>() k = ConstantOfShape(s)"
    with pytest.raises(ModelError, match=f"above the limit of {limits.MAX_TENSOR_BYTES} bytes"):
        partition(with_body(f"{fill} e = Exp(k) t = ReduceMax(e) y = Mul(t, x)"))
    monkeypatch.setattr(records, "MAX_JSON_BYTES", 100)
    with pytest.raises(ModelError, match="description is above the limit"):
        partition(with_body("y = Neg(x)"))


def with_weight(tensor, in_node=False):
    model = with_body("y = MatMul(x, w)")
    if in_node:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=tensor))
    else:
        model.graph.initializer.append(tensor)
    return model


def save_external(path, location, in_node=False):
    tensor = numpy_helper.from_array(WEIGHT, "w")
    onnx.external_data_helper.set_external_data(tensor, str(location))
    tensor.ClearField("raw_data")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(with_weight(tensor, in_node).SerializeToString())
    return path


def assert_has_weight(path):
    ((weight,),) = (subgraph.weights() for subgraph in partition(path).subgraphs)
    np.testing.assert_array_equal(np.sort(weight.data, None), np.sort(WEIGHT, None))


@pytest.mark.parametrize("in_node", [False, True])
def test_external_data_stays_inside_the_folder(tmp_path, monkeypatch, in_node):
    monkeypatch.chdir(tmp_path)
    path = save_external(tmp_path / "model/model.onnx", "w.bin", in_node)
    WEIGHT.tofile(tmp_path / "w.bin")
    with pytest.raises(ModelError, match="is missing"):
        partition(path)
    with pytest.raises(ModelError, match="pass the model's path"):
        partition(onnx.load(path, load_external_data=False))
    (tmp_path / "model/link.bin").symlink_to("../w.bin")
    (tmp_path / "model/up").symlink_to("..")
    for location in ("../w.bin", tmp_path / "w.bin", "link.bin", "up/w.bin"):
        with pytest.raises(ModelError, match="outside the model's folder"):
            partition(save_external(path, location, in_node))
    (tmp_path / "model/loop.bin").symlink_to("loop.bin")
    for location in ("loop.bin", "w\0.bin", "."):
        with pytest.raises(ModelError, match="cannot read the tensor 'w'"):
            partition(save_external(path, location, in_node))
    WEIGHT.tofile(tmp_path / "model/w.bin")
    assert_has_weight(save_external(path, "w.bin", in_node))


def test_a_git_lfs_pointer_is_named(tmp_path):
    # It is longer than the weight, so its text could pass for the values.
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 48\n"
    for name in ("w.bin", "model.onnx"):
        path = save_external(tmp_path / "model.onnx", "w.bin")
        (tmp_path / name).write_text(pointer)
        with pytest.raises(ModelError, match=f"{name} is a Git LFS pointer"):
            partition(path)


@pytest.mark.parametrize("in_node", [False, True])
def test_the_files_of_external_data_are_listed(tmp_path, in_node):
    (tmp_path / "w.bin").touch()
    for location, files in (("w.bin", [tmp_path / "w.bin"]), ("none.bin", []), ("w\0.bin", [])):
        assert external_data_files(save_external(tmp_path / "m.onnx", location, in_node)) == files


def test_a_model_in_the_hugging_face_cache_reaches_its_own_blobs_alone(tmp_path):
    own, other = tmp_path / "models--a--own", tmp_path / "models--a--other"
    snapshot = own / "snapshots/0123/onnx"
    snapshot.mkdir(parents=True)
    for repository in (own, other):
        save_external(repository / "blobs/aa", "model.onnx_data")
        WEIGHT.tofile(repository / "blobs/bb")
    (snapshot / "model.onnx").symlink_to("../../../blobs/aa")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/bb")
    assert_has_weight(snapshot / "model.onnx")
    (own / "blobs").rename(own / "elsewhere")
    for target in (other / "blobs", own / "elsewhere"):
        (own / "blobs").symlink_to(target)
        with pytest.raises(ModelError, match="outside the model's folder"):
            partition(snapshot / "model.onnx")
        (own / "blobs").unlink()
