"""Compile, export, load and run a model with 2.5 GB of weights.

python benchmarks/large_model.py [--executor reference] [--gigabytes 2.5]
"""

import argparse
import math
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import tvm_trt
from benchmarks.chains import HOST, chain_result, chain_weights, export_chain

WIDTH = 4096


def timed(title, function, *arguments):
    started = time.monotonic()
    result = function(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{title}: {time.monotonic() - started:.1f} s, peak memory {peak:.1f} GB", flush=True)
    return result


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--executor", choices=["tensorrt", "reference"], default="tensorrt")
    flags.add_argument("--gigabytes", type=float, default=2.5)
    arguments = flags.parse_args()
    weights = chain_weights(max(2, math.ceil(arguments.gigabytes * 1e9 / (4 * WIDTH**2))), WIDTH)
    size = sum(weight.nbytes for weight in weights.values())
    x = np.random.default_rng(1).random((2, WIDTH), np.float32)
    expected = chain_result(x, weights)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.so")
        timed("compile and export", export_chain, path, weights, len(x), HOST)
        del weights
        stored = path.stat().st_size
        model = timed("load", tvm_trt.load, path, arguments.executor)
        (result,) = timed("first call", model.run, {"x": x}).values()
    error = np.abs(result / expected - 1).max()
    print(f"weights {size / 1e9:.3f} GB, library {stored / size:.4f} times that, error {error:.1e}")
    return 0 if error < 2e-2 and stored <= 1.1 * size + 1e6 else 1


if __name__ == "__main__":
    sys.exit(main())
