"""The time of each GPU kernel in a call, which shows where two engines differ."""

import statistics
from collections.abc import Callable

_CALLS = 7


def profile(call: Callable[[], object]) -> list[tuple[str, float]]:
    """The kernels in the order of their ends, each with the median µs that it adds to the call.

    Kernels can overlap, so a kernel's time is counted from the end of the one before, if it has
    started by then. Gaps between kernels are not counted.
    """
    import torch
    from torch.profiler import ProfilerActivity

    with torch.profiler.profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for _ in range(_CALLS):
            call()
            torch.cuda.synchronize()
    events = [each for each in profiler.events() if each.device_type.name == "CUDA"]
    events.sort(key=lambda each: each.time_range.end)
    if not events or len(events) % _CALLS:
        raise RuntimeError(f"the profiler saw {len(events)} kernels in {_CALLS} calls")
    spans, count = [each.time_range for each in events], len(events) // _CALLS
    ends_before = [0, *(span.end for span in spans[:-1])]
    added = [span.end - max(span.start, end) for span, end in zip(spans, ends_before, strict=True)]
    return [
        (event.name, round(statistics.median(added[place::count]), 2))
        for place, event in enumerate(events[-count:])
    ]
