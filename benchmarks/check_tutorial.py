"""Checks the flow of TVM's TensorRT tutorial on ResNet-50, with only the import changed.

    python benchmarks/check_tutorial.py                                 # Relay, CUDA and a GPU
    python benchmarks/check_tutorial.py --executor reference --small    # any TVM with Relay

Each library is exported by one process, and then run by two more that share an engine cache. The
second must build nothing. The error is the largest difference from onnxruntime over its largest
value. The time is that of `GraphModule.run()` or `VirtualMachine.run()` with inputs already set.
"""

import argparse
import logging
import logging.handlers
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.models.resnet_onnx import resnet50
from benchmarks.processes import in_new_process

_ROW = "{:<26}{:>11}{:>9}{:>14}{:>9}{:>15}{:>9}  {}"
_HEADER = ("case", "partitions", "error", "engines built", "plan MB", "first result s", "call ms")
_MOST_IMAGES = 4


@dataclass(frozen=True)
class Library:
    name: str
    is_dynamic: bool = False
    tensorrt_target: str | None = None


@dataclass(frozen=True)
class Case:
    name: str
    library: Library
    is_fp16: bool = False
    variable: str | None = None


_PLAIN = Library("plain")
CASES = (
    Case("tutorial", _PLAIN),
    Case("TVM_TENSORRT_USE_FP16=1", _PLAIN, is_fp16=True, variable="TVM_TENSORRT_USE_FP16"),
    Case("use_fp16", Library("half", tensorrt_target="tensorrt -use_fp16=True"), is_fp16=True),
    Case("dynamic batch", Library("dynamic", is_dynamic=True)),
)


@dataclass(frozen=True)
class Setup:
    folder: Path
    executor: str
    target: str
    image_shape: tuple[int, int, int]

    def path(self, library: Library) -> str:
        return str(self.folder / f"{library.name}.so")


@dataclass(frozen=True)
class Run:
    error: float
    builds: int
    plan_bytes: int
    first_seconds: float
    call_milliseconds: float


def export(setup: Setup, library: Library) -> tuple[int, int]:
    """Returns the numbers of partitions, and of ops left to TVM."""
    import tvm
    from tvm import relay

    from tvm_trt import partition_report
    from tvm_trt.compat import partition_for_tensorrt

    shape = (relay.Any() if library.is_dynamic else 1, *setup.image_shape)
    mod, params = relay.frontend.from_onnx(onnx.load(setup.folder / "model.onnx"), {"data": shape})
    target: Any = setup.target
    if library.tensorrt_target:
        tensorrt = tvm.target.Target(library.tensorrt_target)
        mod, target = partition_for_tensorrt(mod, params, tensorrt), [target, tensorrt]
    else:
        mod = partition_for_tensorrt(mod, params)
    with tvm.transform.PassContext(opt_level=3):
        if library.is_dynamic:
            lib = relay.vm.compile(mod, target=target, params=params).mod
        else:
            lib = relay.build(mod, target=target, params=params)
    lib.export_library(setup.path(library))
    report = partition_report(mod)
    return len(report.partitions), report.total_ops - report.offloaded_ops


def run(setup: Setup, case: Case, turn: AbstractContextManager[Any]) -> Run:
    """Processes take their `turn` to be timed."""
    cache = setup.folder / f"cache{CASES.index(case)}"
    os.environ.pop("TVM_TRT_CACHE_DIR", None)
    os.environ.update(TVM_TENSORRT_CACHE_DIR=str(cache), TVM_TRT_EXECUTOR=setup.executor)
    if case.variable:
        os.environ[case.variable] = "1"
    log = logging.handlers.BufferingHandler(sys.maxsize)
    logging.basicConfig(handlers=[log, logging.lastResort])
    logging.getLogger("tvm_trt").setLevel(logging.INFO)

    import tvm
    from tvm.contrib import graph_executor

    import tvm_trt.compat  # noqa: F401

    images, expected = (np.load(setup.folder / f"{name}.npy") for name in ("images", "logits"))
    start = time.perf_counter()
    dev = tvm.cuda(0) if setup.target.startswith("cuda") else tvm.cpu()
    loaded_lib = tvm.runtime.load_module(setup.path(case.library))
    if case.library.is_dynamic:
        module = tvm.runtime.vm.VirtualMachine(loaded_lib, dev)
        batches = [slice(1), slice(_MOST_IMAGES), slice(1, 3), slice(3, 4)]
    else:
        module = graph_executor.GraphModule(loaded_lib["default"](dev))
        batches = [slice(index, index + 1) for index in range(_MOST_IMAGES)]
    errors, finished = [], []
    for batch in batches:
        result = module.run(data=images[batch])
        logits = (result if case.library.is_dynamic else module.get_output(0)).numpy()
        finished.append(time.perf_counter() - start)
        if logits.shape != expected[batch].shape:
            raise ValueError(f"the result is {logits.shape}, expected {expected[batch].shape}")
        errors.append(np.abs(logits - expected[batch]).max() / np.abs(expected[batch]).max())
    with turn:
        call = _milliseconds(module.run, dev.sync, 100 if setup.executor == "tensorrt" else 1)
    builds = sum(record.getMessage().startswith("Building an engine") for record in log.buffer)
    plan_bytes = max((path.stat().st_size for path in cache.glob("*.plan")), default=0)
    # Unlike Python's max, NumPy's keeps a NaN.
    return Run(float(np.max(errors)), builds, plan_bytes, finished[0], call)


def _milliseconds(call: Callable[[], object], sync: Callable[[], None], repeats: int) -> float:
    from tvm_trt.timing import mean_ms

    return statistics.median(mean_ms(call, repeats, sync) for _ in range(5))


def _misses(setup: Setup, case: Case, placed: tuple[int, int], first: Run, again: Run) -> list[str]:
    from tests.support.checks import TOLERANCE

    limit = TOLERANCE["float16" if case.is_fp16 else setup.executor]
    holds = {
        "not one engine": placed == (1, 0),
        f"error above {limit:.0e}": first.error <= limit and again.error <= limit,
    }
    if setup.executor == "tensorrt":
        holds["the cache was not used"] = first.builds > 0 and again.builds == 0
        # TF32 is about as far off as float16, so it is the plan's size that tells them apart.
        is_fp16 = again.plan_bytes < 0.75 * (setup.folder / "model.onnx").stat().st_size
    else:
        is_fp16 = again.error > 1e-5
    holds["wrong precision"] = is_fp16 == case.is_fp16
    return [miss for miss, is_true in holds.items() if not is_true]


def _write_oracle(setup: Setup) -> None:
    import onnxruntime

    # Each image has colours of its own, since pure noise would pool to one result for all.
    random = np.random.default_rng(0)
    noise = random.standard_normal((_MOST_IMAGES, *setup.image_shape), np.float32)
    images = noise + random.standard_normal((_MOST_IMAGES, 3, 1, 1), np.float32)
    session = onnxruntime.InferenceSession(
        setup.folder / "model.onnx", providers=["CPUExecutionProvider"]
    )
    np.save(setup.folder / "images.npy", images)
    np.save(setup.folder / "logits.npy", session.run(None, {"data": images})[0])


def _started(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    return ThreadPoolExecutor(1).submit(in_new_process, function, *arguments)


def check(setup: Setup) -> bool:
    libraries = {case.library for case in CASES}
    exports = {library: _started(export, setup, library) for library in libraries}
    _write_oracle(setup)
    placed = {library: future.result() for library, future in exports.items()}
    rounds = []
    with multiprocessing.get_context("spawn").Manager() as manager:
        turn = manager.Lock()
        for _ in range(2):
            futures = [_started(run, setup, case, turn) for case in CASES]
            rounds.append([future.result() for future in futures])
    print(_ROW.format(*_HEADER, ""))
    passed = True
    for case, first, again in zip(CASES, *rounds, strict=True):
        misses = _misses(setup, case, placed[case.library], first, again)
        figures = (
            f"{max(first.error, again.error):.1e}",
            f"{first.builds}, then {again.builds}",
            f"{again.plan_bytes / 1e6:.0f}",
            f"{first.first_seconds:.1f}, then {again.first_seconds:.1f}",
            f"{again.call_milliseconds:.3f}",
        )
        print(_ROW.format(case.name, placed[case.library][0], *figures, "; ".join(misses) or "ok"))
        passed &= not misses
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--executor", choices=("reference", "tensorrt"), default="tensorrt")
    parser.add_argument("--target", help="TVM's target; by default cuda for tensorrt, else llvm")
    parser.add_argument("--small", action="store_true", help="use two blocks, and small images")
    arguments = parser.parse_args()

    import tvm

    from tests.support.machine import FRONTEND, LLVM

    if FRONTEND != "relay":
        parser.error("the tutorial needs a TVM with Relay")
    target = arguments.target or ("cuda" if arguments.executor == "tensorrt" else LLVM)
    print(f"TVM {tvm.__version__}, target {target}, executor {arguments.executor}", flush=True)
    # TVM's build would try to download tuning records, of no use to a model that is one engine.
    os.environ["TOPHUB_LOCATION"] = "NONE"
    size = 64 if arguments.small else 224
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(resnet50(arguments.small), Path(folder, "model.onnx"))
        return int(not check(Setup(Path(folder), arguments.executor, target, (3, size, size))))


if __name__ == "__main__":
    sys.exit(main())
