"""Tensors that stay on the GPU. PyTorch only plays the caller."""

import pytest
import torch
import tvm
import tvm_ffi

import tvm_trt
from tests.support import ir
from tests.support.cases import Case
from tests.support.checks import TOLERANCE, assert_close
from tests.support.data import random
from tvm_trt_runtime.errors import InputError

pytestmark = pytest.mark.gpu

CASES = {
    "two_engines": ir.two_engines("n"),
    "one_engine": Case(
        "one", lambda x: ir.op.add(x, x), [abs(random(2, 8))], expected=lambda x: 2 * x
    ),
}


def loaded(case, target, folder, executor="tensorrt"):
    tvm_trt.compile(ir.module(case), target=target).export(folder / "model.so")
    return tvm_trt.load(folder / "model.so", executor)


def check(result, expected):
    tensor = torch.from_dlpack(result)
    assert tensor.is_cuda
    assert_close(tensor.cpu().numpy(), expected, TOLERANCE["tensorrt"])


@pytest.mark.parametrize("target", ["cuda", "llvm"])
@pytest.mark.parametrize("name", CASES)
def test_device_tensors_give_device_tensors_that_later_calls_leave_alone(name, target, tmp_path):
    case = CASES[name]
    model = loaded(case, target, tmp_path)
    arrays = [x * scale for (x,) in case.feeds() for scale in (1, 2)]
    results = [model.run({"x0": torch.from_numpy(x).cuda()})["output0"] for x in arrays]
    for x, result in zip(arrays, results, strict=True):
        check(result, case.expected(x))


def test_the_reference_executor_takes_them_too(tmp_path):
    case = CASES["two_engines"]
    (x,) = case.feeds()[0]
    model = loaded(case, "cuda", tmp_path, "reference")
    check(model.run({"x0": torch.from_numpy(x).cuda()})["output0"], case.expected(x))


def test_unaligned_tensors_are_taken_and_strided_ones_are_refused(tmp_path):
    case = CASES["two_engines"]
    model = loaded(case, "cuda", tmp_path)
    x = abs(random(6, 8))
    check(model.run({"x0": torch.from_numpy(x).cuda()[1:]})["output0"], case.expected(x[1:]))
    with pytest.raises(InputError, match="make it contiguous"):
        model.run({"x0": torch.from_numpy(x).cuda()[::2]})


@pytest.mark.parametrize("own_stream", [False, True])
def test_engines_keep_their_place_in_tvms_stream(own_stream, tmp_path):
    case = CASES["two_engines"]
    model = loaded(case, "cuda", tmp_path)
    (x,) = case.feeds()[0]
    source = torch.from_numpy(x).cuda()
    model.run({"x0": source})
    stream = torch.cuda.Stream() if own_stream else torch.cuda.default_stream()
    with torch.cuda.stream(stream), tvm_ffi.use_raw_stream(tvm.cuda(), stream.cuda_stream):
        for scale in (2, 3):
            late = torch.zeros_like(source)
            # The input is written long after the call has returned.
            torch.cuda._sleep(100_000_000)
            late.add_(source, alpha=scale)
            check(model.run({"x0": late})["output0"], case.expected(x * scale))
