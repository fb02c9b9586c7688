"""Tensors on the host that DLPack alone would misread or refuse."""

import pytest
import torch

import tvm_trt
from tests.support.machine import LLVM


class Double(torch.nn.Module):
    def forward(self, x):
        return x + x


@pytest.mark.parametrize(
    "x",
    [
        torch.tensor([1 + 2j, 3 - 4j]).conj().imag,
        torch.tensor([[1.5, -2], [3, 4]], dtype=torch.bfloat16).T,
        torch.ones(2, requires_grad=True),
    ],
    ids=["negative bit", "bfloat16", "gradient"],
)
def test_a_host_tensor_is_read_as_pytorch_reads_it(x, tmp_path):
    program = torch.export.export(Double(), (torch.zeros(x.shape, dtype=x.dtype),))
    options = tvm_trt.Options(precision="bf16", samples=[{"x": x}])
    tvm_trt.compile(program, options, LLVM).export(tmp_path / "model.so")
    (y,) = tvm_trt.load(tmp_path / "model.so", "reference").run({"x": x}).values()
    assert y.tolist() == (2 * x).tolist()
