import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tests.support.subgraphs import dense, on_host, run_dense
from tvm_trt_runtime.errors import ExecutionError, InputError
from tvm_trt_runtime.ir import Bounds, Node, Subgraph, Tensor
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.reference.executor import ReferenceExecutor
from tvm_trt_runtime.tensorrt.executor import TensorRtExecutor

EXECUTORS = {"reference": ReferenceExecutor, "tensorrt": TensorRtExecutor}


def check_dense(runner, rows, executor="tensorrt"):
    x = random(rows, 4)
    assert_close(run_dense(runner, x), np.maximum(x @ random(4, 3), 0), TOLERANCE[executor])


def test_sizes_without_bounds_grow_shrink_and_vanish(executor):
    runner = EXECUTORS[executor](dense())
    for rows in (3, 40, 1, 0, 17):
        check_dense(runner, rows, executor)


def test_a_size_out_of_bounds_is_refused_and_the_next_call_works(executor):
    runner = EXECUTORS[executor](dense(bounds=Bounds(1, 2, 8)))
    with pytest.raises(InputError, match=r"size 9 on axis 0 \(n\), outside .* 1 to 8"):
        run_dense(runner, random(9, 4))
    check_dense(runner, 8, executor)


def test_derived_bounds_do_not_refuse(executor):
    check_dense(EXECUTORS[executor](dense(bounds=Bounds(1, 2, 8, strict=False))), 9, executor)


def test_an_output_of_another_shape_is_never_written(executor):
    x, y = random(2, 4), np.zeros((1, 3), np.float32)
    with pytest.raises(ExecutionError, match="where TVM expects"):
        EXECUTORS[executor](dense()).run([on_host(x)], [on_host(y)], 0)
    assert not y.any()


def test_half_precision_overflows(executor):
    x, square = Tensor("float16", (2,)), Tensor("float16", (2,))
    subgraph = Subgraph((x,), (Node(p.Binary("mul"), (x, x), (square,)),), (square,))
    data, result = np.array([3, 300], np.float16), np.zeros(2, np.float16)
    EXECUTORS[executor](subgraph).run([on_host(data)], [on_host(result)], 0)
    assert result.tolist() == [9, np.inf]


@pytest.mark.gpu
def test_one_engine_serves_its_bounds_and_the_next_executor(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TVM_TRT_CACHE_DIR", str(tmp_path))
    caplog.set_level(logging.INFO, "tvm_trt")
    for _ in range(2):
        runner = TensorRtExecutor(dense(bounds=Bounds(1, 4, 64)))
        for rows in (4, 64, 1, 33):
            check_dense(runner, rows)
    assert sum("Building an engine" in message for message in caplog.messages) == 1


@pytest.mark.gpu
def test_eight_threads_call_one_engine_with_mixed_sizes():
    runner = TensorRtExecutor(dense(bounds=Bounds(1, 4, 8)))

    def serve(first):
        for call in range(first, first + 200):
            check_dense(runner, 1 + call % 8)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(serve, range(8)))
