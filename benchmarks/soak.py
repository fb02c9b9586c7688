"""Call one model from many threads, then load and unload it, and watch the memory.

    python benchmarks/soak.py [--threads 8] [--calls 10000] [--rounds 100] [--executor reference]

Shapes are mixed, and every result is compared with NumPy's. The exit status is 1 for a wrong
result, a part that runs out of time, or memory that grows over the second half of a part. GPU
memory is that of the whole device, so nothing else should run on it.
"""

import argparse
import mmap
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import tvm_trt
from benchmarks.chains import HOST, IS_RELAX, chain_result, chain_weights, export_chain
from tvm_trt_runtime import bridge
from tvm_trt_runtime.cuda import driver

WIDTH, MAX_ROWS, SAMPLES = 512, 8, 10
TOLERANCE = 3e-3
# The model has 2 MB of weights, so a leak of them would be far above this.
ALLOWED_GROWTH_MB = 16


def memory_in_mb(on_gpu):
    host = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    if not on_gpu:
        return host / 1e6, 0.0
    with driver.device(0):
        status, free, total = driver.api().cuMemGetInfo()
    driver.check((status,))
    return host / 1e6, (total - free) / 1e6


def count_wrong(model, cases, calls, seed):
    wrong = 0
    for index in np.random.default_rng(seed).integers(len(cases), size=calls):
        x, expected = cases[index]
        (result,) = model.run({"x": x}).values()
        result = result if isinstance(result, np.ndarray) else result.numpy()
        is_right = (
            result.shape == expected.shape and np.abs(result / expected - 1).max() < TOLERANCE
        )
        wrong += not is_right
    return wrong


def watch(title, stage, on_gpu, seconds):
    """Run the stages, each of which returns its numbers of calls and of wrong results."""
    started, counts, memory = time.monotonic(), [], []
    for number in range(SAMPLES):
        counts.append(stage(number))
        memory.append(memory_in_mb(on_gpu))
        if time.monotonic() - started > seconds:
            break
    calls, wrong = np.sum(counts, axis=0)
    print(f"{title}: {calls} calls, {wrong} wrong, {time.monotonic() - started:.1f} s")
    growth = np.subtract(memory[-1], memory[(len(memory) - 1) // 2])
    for place, column, grown in zip(("host", "GPU"), np.transpose(memory), growth, strict=True):
        samples = " ".join(f"{each:.0f}" for each in column)
        print(f"  {place:<4} MB: {samples} ({grown:+.1f} over the second half)", flush=True)
    if len(counts) < SAMPLES:
        print(f"  stopped early, after more than {seconds:g} s")
    return len(counts) == SAMPLES and not wrong and growth.max() <= ALLOWED_GROWTH_MB


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--threads", type=int, default=8)
    flags.add_argument("--calls", type=int, default=10_000, help="of each thread")
    flags.add_argument("--rounds", type=int, default=100, help="of loading and unloading")
    flags.add_argument("--seconds", type=float, default=120, help="the limit for each part")
    flags.add_argument("--executor", choices=["tensorrt", "reference"], default="tensorrt")
    flags.add_argument("--target", help="default: cuda for TensorRT with Relax, and else the CPU")
    arguments = flags.parse_args()
    on_gpu = arguments.executor == "tensorrt"
    weights, generator = chain_weights(2, WIDTH), np.random.default_rng(1)
    inputs = [generator.random((1 + i % MAX_ROWS, WIDTH), np.float32) for i in range(64)]
    cases = [(x, chain_result(x, weights)) for x in inputs]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.so")
        target = arguments.target or ("cuda" if on_gpu and IS_RELAX else HOST)
        export_chain(path, weights, MAX_ROWS, target)
        if target == "cuda":
            # Most inputs are on the GPU, so that calls return while their work is still queued.
            cases[8:] = [(bridge.connect().from_numpy(x, 0), y) for x, y in cases[8:]]

        def serve(stage):
            calls = -(-arguments.calls // SAMPLES)
            seeds = [(stage, thread) for thread in range(arguments.threads)]
            wrong = pool.map(lambda seed: count_wrong(model, cases, calls, seed), seeds)
            return calls * arguments.threads, sum(wrong)

        def reload(stage):
            rounds = -(-arguments.rounds // SAMPLES)
            models = (tvm_trt.load(path, arguments.executor) for _ in range(rounds))
            return rounds, sum(count_wrong(each, cases, 1, stage) for each in models)

        model = tvm_trt.load(path, arguments.executor)
        with model, ThreadPoolExecutor(arguments.threads) as pool:
            is_good = watch(f"{arguments.threads} threads", serve, on_gpu, arguments.seconds)
        is_good &= watch("load and unload", reload, on_gpu, arguments.seconds)
    return 0 if is_good else 1


if __name__ == "__main__":
    sys.exit(main())
