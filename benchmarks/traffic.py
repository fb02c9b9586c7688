"""Time requests whose shapes change, in fp16, beside TensorRT's parser and eager PyTorch.

    python benchmarks/traffic.py
    python benchmarks/traffic.py --workloads bert_base --contenders ours "bucket shapes"

It needs a GPU, torch, torchvision, transformers and onnxscript. All contenders are prepared in
parallel, and then timed one at a time, which needs a quiet machine. The exit status is 1 unless
every goal is met. docs/performance.md describes the method.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.changing.contenders import CONTENDERS, Job
from benchmarks.changing.workloads import WORKLOADS
from benchmarks.speed.workers import Failure, Worker, share_cores

_PACKAGE = "benchmarks.changing"
_BERT, _DECODER = "bert_base", "distilgpt2"
# The others are fed other sizes than the request's.
_CHECKED = ("ours", "parser", "eager")

Results = dict[str, dict[str, dict[str, Any]]]


def main() -> int:
    arguments = _parse_arguments()
    workdir, results = arguments.workdir.resolve(), {}
    os.environ["TVM_TRT_CACHE_DIR"] = str(workdir / "cache")
    share_cores(workdir)
    jobs = [Job(name, workdir, arguments.small, arguments.device) for name in arguments.workloads]
    pairs = [
        (job, name)
        for name in arguments.contenders
        for job in jobs
        if name != "static" or job.name in (_BERT, _DECODER)
    ]
    with ExitStack() as workers:
        with ThreadPoolExecutor(arguments.jobs) as pool:
            exports = {job: pool.submit(_export, job, arguments.limit) for job in jobs}
            stations = [
                pool.submit(_prepare, *pair, exports[pair[0]], arguments.limit, workers)
                for pair in pairs
            ]
        for (job, name), station in zip(pairs, stations, strict=True):
            record = results.setdefault(job.name, {})[name] = _measure(
                job, name, station, arguments
            )
            print(job.name, name, record, flush=True)
            arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    print("", *_table(results), "", sep="\n")
    goals = list(_goals(results))
    for text, value, limit in goals:
        print(
            f"{'met   ' if value <= limit else 'MISSED'} {text}: {value:.3g}, at most {limit:.3g}"
        )
    failed = any("failure" in each for row in results.values() for each in row.values())
    return int(failed or any(value > limit for _, value, limit in goals))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    add("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    add("--seconds", type=float, default=10, help="after which any workload but BERT is cut off")
    add("--limit", type=float, default=240, help="seconds for each step")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="preparations at once")
    add("--json", type=Path, default=Path("traffic.json"))
    add("--workdir", type=Path, default=Path(tempfile.gettempdir(), "tvm_trt_traffic"))
    add("--small", action="store_true", help="use variants with one or two layers")
    add("--device", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses without a GPU")
    return parser.parse_args()


def _worker(job: Job, task: str) -> Worker:
    job.files.folder.mkdir(parents=True, exist_ok=True)
    return Worker(job.files.folder / f"{task}.log")


def _export(job: Job, limit: float) -> None:
    if not job.files.is_prepared():
        with _worker(job, "export") as worker:
            function, deadline = f"{_PACKAGE}.workloads:export", time.monotonic() + limit
            worker.call(function, job.workload, job.files, deadline=deadline)


def _prepare(job: Job, name: str, export: Future, limit: float, workers: ExitStack) -> Worker:
    export.result()
    start = time.monotonic()
    # Apart, so that nothing that the compiler has imported spares a request its import.
    with _worker(job, name) as builder:
        builder.call(f"{_PACKAGE}.station:build", job, name, deadline=start + limit)
    worker = workers.enter_context(_worker(job, name))
    worker.keep(f"{_PACKAGE}.station:Station", job, name, deadline=start + limit)
    print(f"{job.name} {name}: ready in {time.monotonic() - start:.0f} s\n", end="", flush=True)
    return worker


def _measure(job: Job, name: str, station: Future, arguments: argparse.Namespace) -> dict[str, Any]:
    is_whole = job.name == _BERT and job.device == "cuda"
    seconds, deadline = arguments.seconds, time.monotonic() + arguments.limit
    try:
        with station.result() as worker:
            seconds = 0.9 * arguments.limit if is_whole else seconds
            record = worker.ask("measure", seconds, deadline=deadline)
            if name in _CHECKED:
                record["error"] = worker.ask("error", deadline=deadline)
        if job.name == _BERT and name in ("ours", "static"):
            with _worker(job, name) as worker:
                worker.keep(f"{_PACKAGE}.station:Station", job, name, deadline=deadline)
                record |= worker.ask("footprint", deadline=deadline)
    except Failure as failure:
        return {"failure": str(failure)}
    return record


def _table(results: Results) -> Iterator[str]:
    yield "| workload | contender | requests | mean | median | 99th percentile | worst | error |"
    yield "| --- " * 8 + "|"
    for workload, row in results.items():
        for name, record in row.items():
            cells = [record.get("failure") or str(record["requests"])]
            keys = ("mean", "median", "p99", "worst", "error")
            cells += [f"{record[key]:.3g}" if key in record else "" for key in keys]
            yield f"| {workload} | {name} | {' | '.join(cells)} |"


def _goals(results: Results) -> Iterator[tuple[str, float, float]]:
    """Each with its value and its limit. Those of contenders that did not run are left out."""
    for workload, row in results.items():
        if "mean" not in (ours := row.get("ours", {})):
            continue
        yield f"{workload}, the worst call in ms", ours["worst"], 20
        ratios = [("bucket shapes", "mean", 1.4)]
        if workload == _BERT:
            yield f"{workload}, seconds of load and warmup", ours["seconds"], 5
            ratios += [("parser", "mean", 1 / 7), ("static", "megabytes", 1.5)]
        elif workload == _DECODER:
            ratios += [("static", "mean", 1.4)]
        for name, key, limit in ratios:
            if theirs := row.get(name, {}).get(key):
                yield f"{workload}, {key} over that of {name}", ours[key] / theirs, limit


if __name__ == "__main__":
    sys.exit(main())
