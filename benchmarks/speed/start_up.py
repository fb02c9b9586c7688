"""The time from `load` to the first result, in a process that has not touched the GPU."""

import time

from .cases import Case
from .libraries import open_library


def seconds_to_first_result(case: Case) -> dict[str, float]:
    """With NumPy arrays. CUDA's own start is part of the total, and is timed apart."""
    inputs, _ = case.files.runs()[0]
    start = time.perf_counter()
    if case.device == "cuda":
        from cuda.bindings import driver

        driver.cuInit(0)
        driver.cuDevicePrimaryCtxRetain(driver.cuDeviceGet(0)[1])
    started = time.perf_counter()
    model = open_library(case, case.our_library)
    loaded = time.perf_counter()
    model.run(inputs)
    end = time.perf_counter()
    return {
        "total": end - start,
        "cuda": started - start,
        "load": loaded - started,
        "first_run": end - loaded,
    }
