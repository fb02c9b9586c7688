"""A real local Ray runs both examples. Nothing here imports Ray until a test runs."""

import re
import tempfile

import numpy as np
import onnx
import pytest

import tvm_trt
from tests.support.processes import ROOT, run_python
from tvm_trt_runtime.errors import ExecutionError, InputError

# Ray Serve uses what pydantic has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")

LOOKUP = """
<ir_version: 8, opset_import: ["": 17]>
net (float[batch, n] x, int64[batch] index) => (float[batch, n] y, float[batch] picked)
<float[3] table = {10, 20, 30}> {
    y = Neg(x)
    picked = Gather(table, index)
}
"""


def run_example(name, *flags):
    # Else Ray's dozen processes would each compile Ray's source, and yield to the other tests.
    faster = {"PYTHONDONTWRITEBYTECODE": "", "RAY_worker_niceness": "0"}
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        arguments = ROOT / "examples" / name, "--executor", "reference", *flags
        done = run_python(*arguments, RAY_TMPDIR=folder, **faster)
    assert done.returncode == 0, done.stderr
    errors = re.findall(r"The largest error is (\S+)", done.stdout)
    assert errors
    assert all(float(error) < 1e-5 for error in errors)
    return done.stdout


def test_every_row_gets_its_result_though_a_worker_is_killed():
    output = run_example("ray_data.py", "--kill-a-worker")
    assert "was killed midway" in output
    assert "Scored 2048 rows" in output


def test_serve_batches_requests_and_a_wrong_one_fails_alone():
    output = run_example("ray_serve.py")
    assert 1 < int(re.search(r"The largest batch had (\d+) rows", output)[1]) <= 8
    assert "Answered 32 calls of the handle" in output
    assert "Answered 32 HTTP requests" in output
    assert "A wrong request got 400: input 'features' has shape" in output


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("ray") / "lookup.so"
    options = tvm_trt.Options(dims={"batch": (1, 2, 4)})
    tvm_trt.compile(onnx.parser.parse_model(LOOKUP), options, "llvm").export(path)
    return path


def test_rows_of_mixed_shapes_and_more_than_the_bounds_each_get_their_result(library):
    from tvm_trt_runtime.ray.batching import run_rows

    rows = [{"x": np.full(1 + n % 2, n, np.float32), "index": np.array(n % 3)} for n in range(12)]
    faulty = [{**rows[0], "index": np.array(99)}, {"x": rows[0]["x"]}]
    out_of_range, incomplete, *results = run_rows(tvm_trt.load(library, "reference"), faulty + rows)
    assert (type(out_of_range), type(incomplete)) == (ExecutionError, InputError)
    for row, result in zip(rows, results, strict=True):
        np.testing.assert_array_equal(result["y"], -row["x"])
        assert result["picked"] == 10 * (row["index"] + 1)


def test_a_predictor_keeps_the_columns_that_are_no_inputs(library):
    from tvm_trt_runtime.ray import Predictor

    predict, x = Predictor(library, "reference"), np.ones((2, 1), np.float32)
    result = predict({"id": np.array([7, 8]), "x": x, "index": np.array([2, 0])})
    columns = {name: column.tolist() for name, column in result.items()}
    assert columns == {"id": [7, 8], "y": [[-1], [-1]], "picked": [30, 10]}
    with pytest.raises(InputError, match="input 'index' is missing"):
        predict({"x": x})


def test_without_ray_only_its_own_module_fails():
    code = "import sys; sys.modules.update(ray=None, tvm=None); import tvm_trt_runtime; print('ok')"
    done = run_python("-c", f"{code}; import tvm_trt_runtime.ray")
    assert done.stdout == "ok\n"
    assert "UnavailableError: Ray is not installed" in done.stderr
