"""The values that a dtype can hold."""

import ml_dtypes
import numpy as np

from tvm_trt_runtime.ir.dtypes import to_numpy


def finite_range(dtype: str) -> tuple[float, float]:
    """The lowest and the highest finite value of a dtype."""
    if dtype == "bool":
        return 0, 1
    if "int" in dtype:
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    largest = float(ml_dtypes.finfo(to_numpy(dtype)).max)  # type: ignore[no-untyped-call]
    return -largest, largest
