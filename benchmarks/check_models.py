"""Checks that real models become one TensorRT engine, with the right values.

    python benchmarks/check_models.py --prepare     # once; needs torch and transformers
    python benchmarks/check_models.py               # in the Relax and in the Relay environment

Each model of the installed TVM is compiled and exported, then loaded in a new process and run
on several inputs. The error is the largest difference from the oracle over its largest value.
"""

import argparse
import fnmatch
import importlib
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.models.catalog import ENTRIES, Files
from benchmarks.processes import in_new_process, print_to

_ROW = "{:<22}{:>6}{:>12}{:>11}{:>10}{:>11}{:>8}  {}"


def main() -> int:
    arguments = _parse_arguments()
    threads = max(1, len(os.sched_getaffinity(0)) // arguments.jobs)
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))
    models = [
        Files(entry, arguments.workdir, arguments.small)
        for entry in ENTRIES
        if any(fnmatch.fnmatch(entry.name, pattern) for pattern in arguments.only)
    ]
    if not arguments.prepare:
        from tests.support.machine import FRONTEND

        models = [files for files in models if files.entry.frontend == FRONTEND]
    if not models:
        sys.exit(f"no model for this environment matches {' '.join(arguments.only)}")
    if not arguments.prepare:
        header = ("model", "ops", "partitions", "fallbacks", "error", "compile s", "run s", "")
        print(_ROW.format(*header), flush=True)
    stage, misses = _prepare if arguments.prepare else _check, 0

    def attempt(files: Files) -> tuple[bool, str]:
        try:
            return stage(files, arguments)
        except Exception as error:  # One model's failure must not hide the results of the rest.
            return False, f"{files.entry.name:<22}FAILED: {error}"

    with ThreadPoolExecutor(arguments.jobs) as pool:
        for passed, line in pool.map(attempt, models):
            print(line, flush=True)
            misses += not passed
    print(f"{len(models) - misses} of {len(models)} passed")
    return int(misses > 0)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"models: {' '.join(entry.name for entry in ENTRIES)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--prepare", action="store_true", help="write the models and their oracles' outputs")
    add("--executor", choices=("reference", "tensorrt"), default="reference")
    add("--target", help="TVM's target; by default cuda for tensorrt with Relax, else llvm")
    add(
        "--only", nargs="+", default=["*"], metavar="PATTERN", help="models by name, as in '*bert*'"
    )
    add("--stock-passes", action="store_true", help="partition ONNX models by TVM's passes")
    add("--small", action="store_true", help="use variants with one or two layers")
    add("--jobs", type=int, default=1, help="models to work on at once")
    add("--workdir", type=Path, default=Path(tempfile.gettempdir(), "tvm_trt_models"))
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    return arguments


def _prepare(files: Files, _: argparse.Namespace) -> tuple[bool, str]:
    if files.is_prepared():
        return True, f"{files.entry.name:<22}already prepared"
    files.folder.mkdir(parents=True, exist_ok=True)
    _, seconds = _in_new_process(files, "benchmarks.models.prepare.prepare", files)
    return True, f"{files.entry.name:<22}prepared in {seconds:.0f} s"


def _check(files: Files, arguments: argparse.Namespace) -> tuple[bool, str]:
    from tests.support.checks import TOLERANCE
    from tests.support.machine import target_for

    if not files.is_prepared():
        raise RuntimeError(f"{files.folder} is not prepared: run with --prepare first")
    if arguments.stock_passes:
        return _check_stock_passes(files, arguments.executor, TOLERANCE[arguments.executor])
    executor, steps = arguments.executor, "benchmarks.models.check"
    target = arguments.target or target_for(executor)
    report, compiling = _in_new_process(files, f"{steps}.compile_and_export", files, target)
    error, running = _in_new_process(files, f"{steps}.largest_error", files, executor)
    if executor == "reference":
        _in_new_process(files, "tests.support.checks.build_engines", files.library)
    partitions, fallbacks = len(report["partitions"]), report["fallbacks"]
    passed = partitions == 1 and not fallbacks and error <= TOLERANCE[executor]
    counts = (report["total_ops"], partitions, sum(each["count"] for each in fallbacks))
    figures = (f"{error:.1e}", f"{compiling:.1f}", f"{running:.1f}")
    row = _ROW.format(files.entry.name, *counts, *figures, "ok" if passed else "MISS")
    reasons = [f"    {each['count']} x {each['op']}: {each['reason']}" for each in fallbacks]
    return passed, "\n".join([row, *reasons])


def _check_stock_passes(files: Files, executor: str, tolerance: float) -> tuple[bool, str]:
    function = "benchmarks.models.stock_passes.check"
    (partitions, left, error), seconds = _in_new_process(files, function, files, executor)
    passed = partitions == 1 and not left and error <= tolerance
    figures = (partitions, len(left), f"{error:.1e}", f"{seconds:.1f}", "")
    return passed, _ROW.format(files.entry.name, "", *figures, "ok" if passed else f"MISS {left}")


def _in_new_process(files: Files, function: str, *arguments: Any) -> tuple[Any, float]:
    """A function's result and its time in seconds. What it prints goes to a log by the model."""
    log = files.folder / f"{function.rpartition('.')[2]}.log"
    return in_new_process(_call_logged, log, function, arguments)


def _call_logged(log: Path, function: str, arguments: tuple[Any, ...]) -> tuple[Any, float]:
    with log.open("w") as stream:
        print_to(stream)
    module, _, name = function.rpartition(".")
    try:
        call = getattr(importlib.import_module(module), name)
        start = time.perf_counter()
        return call(*arguments), time.perf_counter() - start
    except Exception as error:  # Not every library's errors can be pickled.
        traceback.print_exc()
        summary = " ".join(str(error).split())[:300]
        raise RuntimeError(f"{type(error).__name__}: {summary} (see {log})") from None


if __name__ == "__main__":
    sys.exit(main())
