"""Measures the accuracy, size and speed of low precision. It needs the Relax environment.

    python benchmarks/precision.py --minilm model.onnx --tokenizer tokenizer.json --jobs 12

fp16: the largest difference from onnxruntime's float32 over its largest value, the share of
multiply-adds in fp16, and the library's size over that of the float32 one.
MiniLM: the cosine to float32 of sentence embeddings. The first half of sentences.txt calibrates,
and the second half is measured.
Speed: milliseconds for a batch of 32 device tensors, the median of interleaved rounds.
"""

import argparse
import fnmatch
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import tvm_trt
from benchmarks.models.catalog import ENTRIES, Arrays, Files
from benchmarks.processes import in_new_process
from tvm_trt.verification.difference import relative_error

MODELS = ("bert_base", "vit_base", "distilgpt2", "resnet50", "minilm", "mobilenet_v2")
_BATCH, _ROUNDS, _CALLS = 32, 9, 20
_MINILM_DIMS = {"batch_size": (1, 8, 32), "sequence_length": (1, 64, 256)}


# The options of each, beside precision="fp16".
VARIANTS: dict[str, dict[str, Any]] = {
    "fp16": {},
    "int8": {"quantize": "int8"},
    "fp8": {"quantize": "fp8"},
    "bf16": {"precision": "bf16"},
    "fp16-sums": {"fp32_accumulation": False},
    "int8-percentile": {"quantize": "int8", "calibration": "percentile"},
    "int8-entropy": {"quantize": "int8", "calibration": "entropy"},
}


@dataclass(frozen=True)
class Job:
    """One library, made in a process of its own."""

    arguments: argparse.Namespace
    folder: Path
    model: str
    variant: str = "fp16"

    @property
    def files(self) -> Files:
        entry = next(each for each in ENTRIES if each.name == self.model)
        return Files(entry, self.arguments.workdir, self.arguments.small)

    def library(self, purpose: str) -> Path:
        return self.folder / f"{self.model}-{self.variant}-{purpose}.so"

    def compile(self, purpose: str, samples: Any = None, **options: Any) -> tvm_trt.Report:
        options = {"precision": "fp16", **VARIANTS[self.variant], **options}
        chosen = tvm_trt.Options(**options, samples=samples if "quantize" in options else None)
        source = self.arguments.minilm if self.model == "minilm" else self.files.model
        target = "cuda" if self.arguments.executor == "tensorrt" else "llvm"
        compiled = tvm_trt.compile(source, chosen, target)
        compiled.export(self.library(purpose))
        return compiled.report

    def load(self, purpose: str) -> tvm_trt.Model:
        return tvm_trt.load(self.library(purpose), self.arguments.executor)


def prepare(job: Job) -> str:
    from benchmarks.models.prepare import prepare

    job.files.folder.mkdir(parents=True, exist_ok=True)
    prepare(job.files)
    return "prepared"


def accuracy(job: Job) -> str:
    if job.model == "minilm":
        runs, sizes = _minilm_runs(job)[1], {"dims": _MINILM_DIMS}
    else:
        runs, sizes = job.files.runs(), {"shapes": job.files.shapes()}
    report = job.compile("low", **sizes)
    job.compile("fp32", **sizes, precision="fp32")
    ratio = job.library("low").stat().st_size / job.library("fp32").stat().st_size
    model, errors, unpadded = job.load("low"), [], []
    for inputs, expected in runs:
        for name, output in model.run(inputs).items():
            errors.append(relative_error(output, expected[name]))
            if job.model == "minilm":
                tokens = inputs["attention_mask"] == 1
                unpadded.append(relative_error(output[tokens], expected[name][tokens]))
    aside = f" ({max(unpadded):.1e} without padding tokens)" if unpadded else ""
    return f"error {max(errors):.1e}{aside}, {_shares(report)}, {ratio:.3f} of the float32 size"


def cosines(job: Job) -> str:
    calibration, runs = _minilm_runs(job)
    report = job.compile("cosines", calibration, dims=_MINILM_DIMS)
    model, found = job.load("cosines"), []
    for inputs, expected in runs:
        mask = inputs["attention_mask"][..., None]
        pooled = [(y["last_hidden_state"] * mask).sum(1) for y in (model.run(inputs), expected)]
        ours, theirs = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in pooled)
        found += list((ours * theirs).sum(1))
    return f"least {np.min(found):.4f}, mean {np.mean(found):.4f}, {_shares(report)}"


def for_timing(job: Job) -> str:
    """Compiles, and runs once so that the engine is in the cache when the timing starts."""
    inputs, expected = job.files.runs()[0]
    # The batch stays dynamic, so that calibration need not run 32 rows on the CPU.
    shapes = {k: [(n, *x.shape[1:]) for n in (1, _BATCH, _BATCH)] for k, x in inputs.items()}
    report = job.compile("timed", [inputs], shapes=shapes)
    model = job.load("timed")
    error = max(relative_error(y, expected[name]) for name, y in model.run(inputs).items())
    if job.arguments.executor == "tensorrt":
        model.warmup(_full_batch(inputs))
    return f"error {error:.1e}, {_shares(report)}"


def _full_batch(inputs: Arrays) -> Arrays:
    return {name: np.resize(array, (_BATCH, *array.shape[1:])) for name, array in inputs.items()}


def _minilm_runs(job: Job) -> tuple[list[Arrays], list[tuple[Arrays, Arrays]]]:
    """Batches to calibrate on, and others with their float32 outputs."""
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(job.arguments.tokenizer))
    tokenizer.enable_padding()
    sentences = Path(__file__).with_name("sentences.txt").read_text().splitlines()
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    batches = [
        {name: np.array([getattr(row, key) for row in rows]) for name, key in fields.items()}
        for rows in (tokenizer.encode_batch(sentences[i : i + 8]) for i in range(0, 64, 8))
    ]
    session = onnxruntime.InferenceSession(job.arguments.minilm)
    runs = [(each, {"last_hidden_state": session.run(None, each)[0]}) for each in batches[4:]]
    return batches[:4], runs


def _shares(report: tvm_trt.Report) -> str:
    work = sum((Counter(each.precision.multiply_adds) for each in report.partitions), Counter())
    shares = " + ".join(
        f"{count / work.total():.1%} {dtype}" for dtype, count in work.most_common()
    )
    return f"{shares} in {len(report.partitions)} partition(s)"


def _print_timings(jobs: list[Job]) -> None:
    import torch

    from benchmarks.timing import interleaved_milliseconds

    def ready(job: Job) -> Callable[[], object]:
        model, batch = job.load("timed"), _full_batch(job.files.runs()[0][0])
        tensors = {name: torch.from_numpy(array).cuda() for name, array in batch.items()}
        model.warmup(tensors)
        return lambda: model.run(tensors)

    rounds = interleaved_milliseconds(list(map(ready, jobs)), _ROUNDS, _CALLS)
    medians = dict(
        zip(((j.model, j.variant) for j in jobs), map(statistics.median, rounds), strict=True)
    )
    print(f"Batch {_BATCH} on {torch.cuda.get_device_name()}:")
    for (model, variant), median in medians.items():
        speed = medians.get((model, "fp16"), np.nan) / median
        print(f"{model:<14}{variant:<18}{median:.3f} ms, {speed:.2f} times as fast as fp16")


def _run_all(tasks: list[tuple[Callable[[Job], str], Job]], workers: int) -> list[bool]:
    def attempt(task: tuple[Callable[[Job], str], Job]) -> bool:
        (function, job), start, worked = task, time.perf_counter(), True
        try:
            text = in_new_process(function, job)
        except Exception as error:  # One failure must not hide the other results.
            text, worked = f"FAILED: {type(error).__name__}: {str(error)[:400]}", False
        label = f"{function.__name__:<12}{job.model:<14}{job.variant:<18}"
        print(f"{label}{text} ({time.perf_counter() - start:.0f} s)", flush=True)
        return worked

    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(attempt, tasks))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--minilm", type=Path, help="onnx/model.onnx of Xenova/all-MiniLM-L6-v2")
    add("--tokenizer", type=Path, help="its tokenizer.json")
    add("--executor", choices=("reference", "tensorrt"), default="tensorrt")
    add("--only", nargs="+", default=["*"], metavar="PATTERN", help=" ".join(MODELS))
    add("--variants", nargs="+", choices=VARIANTS, default=["int8", "fp8"], help="besides fp16")
    add("--small", action="store_true", help="use seeded models with one or two layers")
    add("--jobs", type=int, default=1, help="libraries to work on at once")
    add("--workdir", type=Path, default=Path(tempfile.gettempdir(), "tvm_trt_models"))
    arguments = parser.parse_args()
    arguments.only = [m for m in MODELS if any(fnmatch.fnmatch(m, x) for x in arguments.only)]
    if not arguments.only or arguments.jobs < 1:
        parser.error("--only must match a model, and --jobs must be at least 1")
    if "minilm" in arguments.only and not (arguments.minilm and arguments.tokenizer):
        parser.error("MiniLM needs --minilm and --tokenizer; or leave it out with --only")
    return arguments


def main() -> int:
    arguments = _parse_arguments()
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // arguments.jobs)))
    models, names = arguments.only, list(dict.fromkeys(["fp16", *arguments.variants]))
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("TVM_TRT_CACHE_DIR", folder)

        def job(model: str, variant: str = "fp16") -> Job:
            return Job(arguments, Path(folder), model, variant)

        seeded = [job(model) for model in models if model != "minilm"]
        _run_all(
            [(prepare, each) for each in seeded if not each.files.is_prepared()], arguments.jobs
        )
        timed = [job("bert_base", name) for name in names if "bert_base" in models]
        quantized = [name for name in names if "quantize" in VARIANTS[name]]
        tasks = [(for_timing, each) for each in timed] + [(accuracy, job(m)) for m in models]
        tasks += [(cosines, job("minilm", name)) for name in quantized if "minilm" in models]
        worked = _run_all(tasks, arguments.jobs)
        if timed and arguments.executor == "tensorrt":
            _print_timings([each for each, ok in zip(timed, worked, strict=False) if ok])
    return int(not all(worked))


if __name__ == "__main__":
    sys.exit(main())
