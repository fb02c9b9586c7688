"""The range of a low float type, and the magnitudes in an array."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from tvm_trt_runtime.ir.dtypes import to_numpy

# This many masks may be added to the same scores without overflow.
MAX_MASKS = 3
# Above this a float32 constant is a magnitude, and not a count.
_FLOAT32_INTEGERS = 2**24


@dataclass(frozen=True)
class Limits:
    dtype: str
    # The smallest normal number. Those below it lose digits.
    smallest: float
    # The largest magnitude that is trusted to the type, and the one at which masks saturate.
    largest: float
    # The type has every integer up to this one.
    exact_integers: float

    @staticmethod
    def of(dtype: str) -> "Limits":
        info = ml_dtypes.finfo(to_numpy(dtype))  # type: ignore[no-untyped-call, unused-ignore]
        # 20000 in float16, which leaves room for the scores beside the masks.
        largest = float(f"{float(info.max) / (MAX_MASKS + 0.25):.2g}")
        return Limits(dtype, float(info.smallest_normal), largest, 2 / float(info.eps))

    def holds(self, peak: float) -> bool:
        """Whether the type suits a tensor whose largest magnitude is `peak`."""
        return not peak or self.smallest <= peak <= self.largest

    def rounds_integers(self, array: np.ndarray) -> bool:
        """Whether the array holds only integers, and the type would make one of them another."""
        if not self.exact_integers < peak(array) < _FLOAT32_INTEGERS:
            return False
        array = np.asarray(array, np.float32)
        with np.errstate(over="ignore"):
            rounded = array.astype(to_numpy(self.dtype)).astype(np.float32)
        return np.array_equal(array, np.floor(array)) and not np.array_equal(array, rounded)


def peak(array: np.ndarray) -> float:
    """The largest finite magnitude. Every float type has the infinities."""
    array = array if array.dtype == np.float64 else np.asarray(array, np.float32)
    found = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    return found if np.isfinite(found) else peak(array[np.isfinite(array)])
