"""Times calls on the GPU."""

import time
from collections.abc import Callable, Sequence

import torch


def interleaved_milliseconds(
    calls: Sequence[Callable[[], object]], rounds: int, repeats: int
) -> list[list[float]]:
    """For each call, its mean time in each round. Taking turns spreads drift over all alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, found in zip(calls, times, strict=True):
            call()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            torch.cuda.synchronize()
            found.append((time.perf_counter() - start) / repeats * 1e3)
    return times
