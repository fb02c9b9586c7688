"""Our attention kernel's values: its source on the CPU, and its cubin on the GPU."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.support.data import random
from tvm_trt_runtime.cuda import driver
from tvm_trt_runtime.tensorrt.outside import attention
from tvm_trt_runtime.tensorrt.outside.kernel import View

EMULATION = Path(__file__).parents[2] / "support" / "cuda_on_cpu.h"
SCALE = 0.125
# Samples, heads, heads of the keys, queries, keys and head size; and what hides keys.
SMALL = [
    ((1, 2, 2, 70, 197, 64), "nothing"),
    ((2, 2, 1, 70, 136, 40), "bias"),
    ((2, 1, 1, 50, 128, 32), "guarded padding"),
    ((1, 2, 1, 150, 150, 24), "future"),
    ((2, 1, 1, 5, 8, 128), "padding"),
]
LARGE = [
    ((8, 12, 12, 256, 256, 64), "bias"),
    ((32, 12, 12, 197, 197, 64), "nothing"),
    ((40, 8, 2, 77, 1, 8), "nothing"),
    ((2, 8, 8, 2100, 77, 40), "nothing"),
    ((3, 16, 4, 1023, 1023, 128), "future"),
    ((2, 6, 3, 64, 64, 80), "future"),
    ((2, 3, 3, 1, 1000, 96), "guarded padding"),
    ((2, 4, 4, 333, 1560, 56), "bias"),
]


def problem(sizes, hidden):
    """The kernel, its operands, and its result by PyTorch."""
    samples, heads, key_heads, queries, keys, size = sizes
    # In eighths, a score is exact in any order of its sum, and so rounds to the same float16.
    asked = np.round(16 * random(samples, queries, heads, size, dtype="float16", seed="q")) / 8
    pairs = np.round(16 * random(samples, keys, 2, key_heads, size, dtype="float16")) / 8
    operands = [asked, pairs, pairs]
    parts = [each.swapaxes(1, 2) for each in (asked, pairs[:, :, 0], pairs[:, :, 1])]
    if hidden == "bias":
        operands.append(random(1, heads, queries, keys, dtype="float16"))
    elif "padding" in hidden:
        operands.append(mask := np.zeros((samples, 1, 1, keys), "float16"))
        # One sample has no key at all, and the others none in the kernel's first step.
        mask[0] = mask[..., : keys * 2 // 3] = -np.inf if "guarded" in hidden else -2e4
    parts += operands[3:]
    views = (
        View(part.shape, tuple(n // 2 for n in part.strides), View.of(part, whole).offset // 2)
        for part, whole in zip(parts, operands, strict=True)
    )
    kernel = attention.Attention(tuple(views), SCALE, hidden == "future", "guarded" in hidden)
    q, k, v, *masks = (torch.from_numpy(each).float() for each in parts)
    k, v = (each.repeat_interleave(heads // key_heads, 1) for each in (k, v))
    scores = q @ k.mT * SCALE
    if masks:
        scores = (scores.half() + masks[0].half()).float()
    if kernel.causal:
        scores = scores.masked_fill(torch.ones(queries, keys).tril() == 0, -np.inf)
    return kernel, operands, (scores.softmax(-1).nan_to_num() @ v).transpose(1, 2).numpy()


@pytest.mark.parametrize(("sizes", "hidden"), SMALL)
def test_its_source_on_the_cpu(sizes, hidden, tmp_path, monkeypatch):
    # So that a small case gets the tiles of a large one.
    monkeypatch.setattr(attention, "_MANY_BLOCKS", 1)
    kernel, operands, expected = problem(sizes, hidden)
    arrays = [*operands, np.full(expected.shape, np.nan, "float16")]
    arguments = ", ".join(f"at[{n}]" for n in range(len(arrays)))
    grid = ", ".join(map(str, kernel.grid()))
    (source := tmp_path / "run.cc").write_text(f"""
        #include "{EMULATION}"
        #include "{Path(attention.__file__).with_suffix(".cu")}"
        extern "C" void run(Half** at) {{ run_grid({grid}, [=] {{ attend({arguments}); }}); }}""")
    flags = ["-std=c++20", "-shared", "-fPIC", "-fno-gnu-unique", "-O1", "-fno-strict-aliasing"]
    flags += [f"-D{name}={value}" for name, value in kernel.macros().items()]
    subprocess.run(["c++", *flags, source, "-o", f"{source}.so"], check=True)
    addresses = (ctypes.c_void_p * len(arrays))(*(each.ctypes.data for each in arrays))
    ctypes.CDLL(f"{source}.so").run(addresses)
    np.testing.assert_allclose(arrays[-1], expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.gpu
@pytest.mark.parametrize(("sizes", "hidden"), SMALL + LARGE)
def test_its_cubin_on_the_gpu(sizes, hidden):
    kernel, operands, expected = problem(sizes, hidden)
    # The second result shows a write past the end.
    results = torch.full((2, *expected.shape), np.nan, dtype=torch.half, device="cuda")
    tensors = [*(torch.from_numpy(each).cuda() for each in operands), results]
    with driver.device(0):
        (launcher := kernel.launcher()).launch([*(each.data_ptr() for each in tensors), 0], 0)
    actual, beyond = results.cpu().numpy()
    np.testing.assert_allclose(actual, expected, atol=2e-3 * np.abs(expected).max())
    assert np.isnan(beyond).all() and not launcher.workspace_bytes
