"""Time `tvm-trt compile` on an ONNX model, and measure its peak memory.

python benchmarks/compile_time.py model.onnx [flags of compile]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "model.so")
        command = [sys.executable, "-m", "tvm_trt", "compile", *sys.argv[1:], "-o", library]
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, library_size = time.perf_counter() - start, library.stat().st_size
    # Of the largest process. The assembler and the linker are processes of their own.
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    weights = Path(sys.argv[1]).stat().st_size
    print(f"{seconds:.1f} s for a model of {weights / 1e6:.0f} MB")
    print(
        f"peak memory {peak / weights:.2f} times that, library {library_size / weights:.3f} times"
    )


if __name__ == "__main__":
    main()
