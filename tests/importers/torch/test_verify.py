import torch

import tvm_trt


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 8)

    def forward(self, x, gain, *, shift):
        y = self.linear(x) + shift
        return {"large": y * gain * gain, "plain": y}


def test_a_program_is_compared_with_eager_pytorch():
    torch.manual_seed(0)
    program = torch.export.export(Scaled(), (torch.randn(2, 8), 1000.0), {"shift": torch.randn(8)})
    options = tvm_trt.Options(precision="fp16")
    result = tvm_trt.verify(program, options, executor="reference", fix=True)
    assert (result.original, result.divergence.op) == ("PyTorch", "mul")
    assert result.errors["plain"] < result.tolerance < result.errors["large"]
    assert result.fixed.keep_fp32 == result.divergence.nodes
