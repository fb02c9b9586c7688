"""A loaded contender in its own process, which serves a workload when it is asked to."""

import math
import time

import numpy as np
import torch

import tvm_trt_runtime  # noqa: F401  (importing is no part of the time to load)

from ..speed.station import error_of
from .contenders import CONTENDERS, Job
from .workloads import Requests, stored_recipe


class Station:
    def __init__(self, job: Job, contender: str) -> None:
        self._job, self._is_on_gpu = job, job.device == "cuda"
        self._requests = Requests(stored_recipe(job.files), job.workload.at(2), job.device)
        self._free, start = self._free_memory(), time.perf_counter()
        self._serve = CONTENDERS[contender](job, self._requests)
        self._wait()
        self._start_up = time.perf_counter() - start

    def measure(self, seconds: float) -> dict[str, float]:
        """Milliseconds of the requests that it serves within `seconds`, with a wait after each."""
        times, end = [], time.monotonic() + seconds
        for sizes in map(self._serve.sizes, self._job.workload.traffic()):
            inputs, start = self._requests(sizes), time.perf_counter()
            self._serve(inputs, sizes)
            self._wait()
            times.append(1000 * (time.perf_counter() - start))
            if time.monotonic() > end:
                break
        median, slow, worst = np.percentile(times, (50, 99, 100)).tolist()
        mean = float(np.mean(times))
        return {"requests": len(times), "mean": mean, "median": median, "p99": slow, "worst": worst}

    def error(self) -> float:
        """Against PyTorch in float32."""
        errors = []
        for inputs, outputs in self._job.files.runs():
            placed = {name: torch.from_numpy(x).to(self._job.device) for name, x in inputs.items()}
            results = self._serve(placed, {})
            self._wait()
            for name, expected in outputs.items():
                # The parser's results lie at the start of larger tensors.
                found = torch.from_dlpack(results[name]).reshape(-1)[: expected.size]
                errors.append(error_of(found.float().cpu(), torch.from_numpy(expected).reshape(-1)))
        return max(errors)

    def footprint(self) -> dict[str, float]:
        """The seconds of loading and warming up, and the GPU memory held after serving. No other
        process may have allocated any meanwhile."""
        self.measure(math.inf if self._is_on_gpu else 0)
        return {"seconds": self._start_up, "megabytes": (self._free - self._free_memory()) / 1e6}

    def _free_memory(self) -> int:
        self._wait()
        return torch.cuda.mem_get_info()[0] if self._is_on_gpu else 0

    def _wait(self) -> None:
        if self._is_on_gpu:
            torch.cuda.synchronize()


def build(job: Job, contender: str) -> None:
    CONTENDERS[contender].build(job)
