"""Time the ways to call a PyTorch module, and decoding beside torch.compile.

    python benchmarks/from_pytorch.py
    python benchmarks/from_pytorch.py --cases resnet50 smollm2_135m --kernels
    python benchmarks/from_pytorch.py --small --device cpu    # a rehearsal with no GPU

It needs a GPU, torch and transformers. Each contender is prepared in a process of its own, all at
once. Then those of a case take turns, while the others sleep. docs/pytorch.md has the results.
"""

import argparse
import collections
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.modules.station import WAITING, Setting
from benchmarks.speed import measuring
from benchmarks.speed.results import median_ms
from benchmarks.speed.station import describe_machine
from benchmarks.speed.workers import Failure, Worker

_CALLING = (
    "calling:front_door",
    "calling:through_torch_compile",
    "calling:without_module_guards",
    "calling:dynamo_alone",
)
_DECODING = ("decoding:inductor", "decoding:fixed_length", "decoding:any_length")
# The contenders and their arguments. Times are given as multiples of the first contender's.
CASES = {
    "resnet50": (_CALLING, ("resnet50", 1)),
    "bert_base": (_CALLING, ("bert_base", 1)),
    "resnet50_batch8": (_CALLING, ("resnet50", 8)),
    "bert_base_batch8": (_CALLING, ("bert_base", 8)),
    "resnet50_batch32": (_CALLING, ("resnet50", 32)),
    "bert_base_batch32": (_CALLING, ("bert_base", 32)),
    "smollm2_135m": (_DECODING, ("smollm2_135m",)),
    "smollm2_6_layers": (_DECODING, ("smollm2_6_layers",)),
    "llama_1b_4_layers": (_DECODING, ("llama_1b_4_layers",)),
    "ungrouped_6_layers": (_DECODING, ("ungrouped_6_layers",)),
}
_KERNELS_SHOWN = 14


def main() -> int:
    arguments = _parse_arguments()
    setting, start = Setting(arguments.small, arguments.device), time.monotonic()
    arguments.logs.mkdir(parents=True, exist_ok=True)

    def prepared(job: tuple[str, str]) -> Worker | None:
        case, contender = job
        worker = Worker(arguments.logs / f"{case}-{contender.partition(':')[2]}.log")
        function, deadline = f"benchmarks.modules.{contender}", start + arguments.limit
        try:
            worker.keep(function, *CASES[case][1], setting, deadline=deadline)
        except Failure as failure:
            print(f"{case}, {contender}: {failure}", flush=True)
            return None
        print(f"{case}, {contender}: ready after {time.monotonic() - start:.0f} s", flush=True)
        return worker

    jobs = [(case, contender) for case in arguments.cases for contender in CASES[case][0]]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        workers = dict(zip(jobs, pool.map(prepared, jobs), strict=True))
    print(describe_machine(arguments.device), flush=True)
    try:
        variants = {case: _variants(case, workers) for case in arguments.cases}
        for case, found in variants.items():
            for suffix in ("", WAITING):
                entries = {name + suffix: (worker, name + suffix) for name, worker in found.items()}
                _print_times(case, measuring.interleaved(entries))
        for case, found in variants.items() if arguments.kernels else ():
            for name, worker in found.items():
                _print_kernels(f"{case}, {name}", measuring.kernels(worker, name))
    finally:
        for worker in filter(None, workers.values()):
            worker.kill()
    return int(None in workers.values())


def _variants(case: str, workers: dict[tuple[str, str], Worker | None]) -> dict[str, Worker]:
    ready = filter(None, (workers[case, contender] for contender in CASES[case][0]))
    deadline = time.monotonic() + 10
    return {name: each for each in ready for name in each.ask("variants", deadline=deadline)}


def _print_times(case: str, records: dict[str, measuring.Record]) -> None:
    first = next(filter(None, map(median_ms, records.values())), None)
    for name, record in records.items():
        text = record.get("failed")
        if first and (ms := median_ms(record)):
            text = f"{ms:8.3f} ms {ms / first:5.2f}x {1e3 / ms:7.0f} a second"
            text += f"   error {record['worst_error']:.1e}"
        print(f"{case:18} {name:36} {text}", flush=True)


def _print_kernels(title: str, record: measuring.Record) -> None:
    times = collections.defaultdict(list)
    for name, microseconds in record.get("kernels", ()):
        # TensorRT ends a name with a hash.
        times[name.partition("_0x")[0][:80]].append(microseconds)
    print(title, record.get("no_kernels") or f"{len(record['kernels'])} kernels", flush=True)
    for name, each in sorted(times.items(), key=lambda item: -sum(item[1]))[:_KERNELS_SHOWN]:
        print(f"  {sum(each):8.1f} µs {len(each):4} x {name}", flush=True)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, default=list(CASES))
    add("--small", action="store_true", help="models of one or two layers")
    add("--device", choices=("cuda", "cpu"), default="cuda")
    add("--jobs", type=int, default=os.cpu_count(), help="contenders that are prepared at once")
    add("--limit", type=float, default=900, help="seconds for preparing; default: 900")
    add("--kernels", action="store_true", help="also print the kernels that take longest")
    add("--logs", type=Path, default=Path(tempfile.gettempdir(), "tvm_trt_from_pytorch"))
    return parser.parse_args()


if __name__ == "__main__":
    sys.exit(main())
