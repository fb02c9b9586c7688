"""Time `compile` and `export` on chains of layers whose sizes follow from those before them.

python -m benchmarks.size_chains    # from the repository's root, in each TVM's environment
"""

import argparse
import os
import tempfile
from pathlib import Path

import tvm_trt
from tests.support.machine import target_for
from tests.support.onnx import build
from tests.support.size_chains import LAYERS, chain


def processor_seconds():
    """The linker is a process of its own."""
    return sum(os.times()[:4])


def timed(name, depth):
    model = build(chain(LAYERS[name], depth))
    with tempfile.TemporaryDirectory() as folder:
        start = processor_seconds()
        compiled = tvm_trt.compile(model, target=target_for("reference"))
        compiled.export(Path(folder, "model.so"))
        seconds = processor_seconds() - start
    assert len(compiled.report.partitions) == 1 and not compiled.report.fallbacks
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", nargs="+", choices=list(LAYERS), default=list(LAYERS))
    parser.add_argument("--depths", type=int, nargs="+", default=[5, 25, 50, 100])
    arguments = parser.parse_args()
    timed(arguments.layers[0], 1)
    print(f"{'layers':18}" + "".join(f"{depth:7}" for depth in arguments.depths))
    for name in arguments.layers:
        times = (f"{timed(name, depth):7.1f}" for depth in arguments.depths)
        print(f"{name:18}" + "".join(times), flush=True)


if __name__ == "__main__":
    main()
