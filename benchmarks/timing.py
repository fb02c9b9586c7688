"""Times calls on the GPU."""

from collections.abc import Callable, Sequence

import torch

from tvm_trt.timing import mean_ms


def interleaved_milliseconds(
    calls: Sequence[Callable[[], object]], rounds: int, repeats: int
) -> list[list[float]]:
    """For each call, its mean time in each round. Taking turns spreads drift over all alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, found in zip(calls, times, strict=True):
            call()
            found.append(mean_ms(call, repeats, torch.cuda.synchronize))
    return times
