"""Fourier transforms, Col2Im, deformable convolution and resizing of bytes."""

import numpy as np

import tvm_trt
from tests.support.checks import check_model
from tests.support.data import random
from tests.support.machine import target_for
from tests.support.onnx import Case, build, check, over

CASES = [
    Case(
        "transforms",
        "float[2,N,1] x, float[2,6,3,2] z",
        """y = DFT<onesided=1>(x) y1 = DFT(x, #4) y2 = DFT<inverse=1>(z, #9, #1) y3 = DFT(z)
        y4 = DFT<inverse=1, onesided=1>(z, , #1)""",
        opset=20,
        runs=[{"N": 7}, {"N": 3}],
    ),
    Case(
        "short_time",
        "float[2,N,1] x",
        "y = STFT(x, #3, w8) y1 = STFT<onesided=0>(x, #5, , #6)",
        runs=[{"N": 30}, {"N": 8}],
    ),
    Case(
        "patches",
        "float[N,12,20] x, float[1,6,3] line",
        """y = Col2Im<strides=[2,1], dilations=[1,2], pads=[1,0,2,1]>(x, {6,8}, {2,3})
        y1 = Col2Im<strides=[4]>(line, {12}, {3})""",
        runs=[{"N": 2}],
    ),
    Case(
        "deformable",
        "float[N,4,5,6] x, float[N,24,3,5] offsets, float[N,12,3,5] mask",
        """y = DeformConv<group=2, offset_group=2, strides=[2,1], dilations=[1,2], pads=[1,1,1,0]>(
            x, w6x2x3x2, offsets, w6, mask)""",
        runs=[{"N": 2}],
    ),
    Case(
        "antialias_of_any_size",
        "float[1,2,H,W] x",
        'y = Resize<mode="cubic", antialias=1, exclude_outside=1>(x, , , {1,2,4,5})',
        runs=[{"H": 13, "W": 3}],
    ),
    Case(
        "bytes",
        "uint8[1,2,H,W] x, uint8[1,5,7,3] last",
        """y = Resize<mode="linear">(x, , , {1,2,8,4})
        y1 = Resize<mode="linear">(last, , , {1,9,4,3})""",
        # At these sizes the weights are exact, so that a fused multiply-add changes nothing.
        runs=[
            {
                "x": random(1, 2, 5, 7, dtype="uint8", high=256),
                "last": random(1, 5, 7, 3, dtype="uint8", high=256),
            }
        ],
    ),
]


@over(CASES)
def test_op(case, executor):
    check(case, executor)


def test_a_long_transform_is_split(executor):
    length = 6000
    signal = random(2, length - 9, 1)
    spectrum = np.fft.rfft(signal[..., 0], length)
    expected = np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)
    model = build(Case("m", f"float[2,{length - 9},1] x", f"y = DFT<onesided=1>(x, #{length})"))
    check_model(model, [([signal], [expected])], executor)


def test_a_weak_tone_survives_beside_a_strong_one(executor, tmp_path):
    turns = 2 * np.pi * np.arange(256) / 256
    signal = (np.cos(5 * turns + 1) + 1e-4 * np.cos(40 * turns)).astype("float32")
    model = build(Case("tones", "float[64,256,1] x", "y = DFT <axis=1, onesided=1> (x)", 17))
    loaded = tvm_trt.compile(model, target=target_for(executor)).load(executor)
    bins = loaded.run({"x": np.tile(signal[:, None], (64, 1, 1))})["y"][0]
    np.testing.assert_allclose(bins @ [1, 1j], np.fft.rfft(signal.astype("float64")), atol=1e-3)
