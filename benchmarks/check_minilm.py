"""Check that MiniLM, with its real weights, is one partition, and that one engine serves all sizes.

    python benchmarks/check_minilm.py model.onnx --executor tensorrt

The model is onnx/model.onnx of Xenova/all-MiniLM-L6-v2. Its library runs in a new process.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import tvm_trt
from benchmarks.processes import in_new_process
from tests.support.checks import TOLERANCE, build_engines
from tests.support.machine import target_for

SHAPES = [(1, 8), (4, 77), (32, 256)]


def tokens(shape):
    rng = np.random.default_rng(0)
    mask = np.arange(shape[1]) < rng.integers(shape[1] // 2, shape[1] + 1, (shape[0], 1))
    ids, kinds = rng.integers(1000, 30000, shape), rng.integers(0, 2, shape)
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": kinds}


def run_all(library, executor):
    model = tvm_trt.load(library, executor)
    return [model.run(tokens(shape))["last_hidden_state"] for shape in SHAPES]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--executor", choices=("reference", "tensorrt"), default="reference")
    arguments = parser.parse_args()
    options = tvm_trt.Options(dims={"batch_size": (1, 8, 32), "sequence_length": (1, 128, 256)})
    compiled = tvm_trt.compile(arguments.model, options, target_for(arguments.executor))
    print(compiled.report)
    with tempfile.TemporaryDirectory() as folder:
        library, os.environ["TVM_TRT_CACHE_DIR"] = Path(folder, "minilm.so"), f"{folder}/cache"
        compiled.export(library)
        results = in_new_process(run_all, library, arguments.executor)
        if arguments.executor == "reference":
            build_engines(library)
        engines = len(list(Path(folder, "cache").glob("*.plan")))
    print(f"engines built: {engines}")
    passed = engines == len(compiled.report.partitions) == 1 and not compiled.report.fallbacks
    oracle = onnxruntime.InferenceSession(arguments.model)
    for shape, result in zip(SHAPES, results, strict=True):
        (expected,) = oracle.run(None, tokens(shape))
        error = np.abs(result - expected).max() / np.abs(expected).max()
        print(f"{shape[0]} x {shape[1]} tokens: error {error:.1e}")
        passed &= error <= TOLERANCE[arguments.executor]
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
