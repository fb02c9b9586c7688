"""Calibration: the scales with which the operands of a matmul become 8-bit values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tvm_trt_runtime.ir.dtypes import to_numpy

from ..precision.limits import Limits
from ..precision.statistics import Rows

# How much of the spread between the data's columns is moved into the weights. None moves nothing.
SMOOTHING: tuple[float | None, ...] = (None, 0.5, 0.8)

_LARGEST = {"int8": 127.0, "float8_e4m3fn": 448.0}
_PERCENTILE = 99.999
_BINS = 2048
_LEVELS = 128
_TRIAL_ROWS = 256
_TRIAL_COLUMNS = 512
# Smoothing costs a multiplication at run time, so it must cut the error by this factor.
_WORTH_SMOOTHING = 0.75
_MAX_SMOOTHING = 64.0
# Smoothing brings every column near the limit, and new data exceeds many a column's own peak.
_HEADROOM = 1.6


@dataclass(frozen=True)
class Calibration:
    """The data is multiplied by `smoothing`, and the rows of the weights are divided by it."""

    smoothing: np.ndarray | None
    scale: np.ndarray
    # The largest relative error that quantization caused in one of the matmuls.
    error: float


class Quantizer:
    """Quantizes to `dtype`, with factors that `float_dtype` holds exactly."""

    def __init__(self, dtype: str, float_dtype: str, method: str) -> None:
        self.dtype = dtype
        self._limits = Limits.of(float_dtype)
        self._threshold = _THRESHOLDS[method]

    def calibrate(self, rows: Rows, weights: Sequence[np.ndarray]) -> Calibration:
        """For data that is multiplied by each of `weights`, which are (depth, columns)."""
        weight_peaks = np.max([np.abs(weight).max(axis=1) for weight in weights], axis=0)
        trials = [
            self._try(rows, weights, self._smoothing(rows.peaks, weight_peaks, strength))
            for strength in SMOOTHING
        ]
        return min(trials, key=lambda t: t.error * (_WORTH_SMOOTHING if t.smoothing is None else 1))

    def quantize_weight(
        self, weight: np.ndarray, smoothing: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The 8-bit weight, and the scale of each column."""
        weight = weight if smoothing is None else weight / smoothing[:, None]
        scales = self._scale(np.abs(weight).max(axis=0))
        return self._quantize(weight, scales), scales

    def _try(
        self, rows: Rows, weights: Sequence[np.ndarray], smoothing: np.ndarray | None
    ) -> Calibration:
        factor = np.float32(1) if smoothing is None else smoothing
        smoothed = rows.drawn * factor
        threshold = self._threshold(np.abs(smoothed), float((rows.peaks * factor).max()))
        scale = self._scale(threshold * (1 if smoothing is None else _HEADROOM))
        data = self._quantize(smoothed[:_TRIAL_ROWS], scale).astype(np.float32) * scale
        errors = []
        for weight in weights:
            part = weight[:, :: -(-weight.shape[1] // _TRIAL_COLUMNS)].copy()
            steps, scales = self.quantize_weight(part, smoothing)
            exact = rows.drawn[:_TRIAL_ROWS] @ part
            difference = data @ (steps.astype(np.float32) * scales) - exact
            errors.append(_typical_error(difference, exact))
        return Calibration(smoothing, scale, max(errors))

    def _smoothing(
        self, data_peaks: np.ndarray, weight_peaks: np.ndarray, strength: float | None
    ) -> np.ndarray | None:
        if strength is None:
            return None
        # A column that was quiet on the samples may not stay so, and must not be blown up.
        data_peaks = np.maximum(data_peaks, max(np.median(data_peaks) / 2, data_peaks.max() / 1e3))
        factor = np.maximum(weight_peaks, 1e-12) ** (1 - strength) / data_peaks**strength
        return self._exact((factor / np.median(factor)).clip(1 / _MAX_SMOOTHING, _MAX_SMOOTHING))

    def _scale(self, threshold: np.ndarray | float) -> np.ndarray:
        return self._exact(np.maximum(threshold / _LARGEST[self.dtype], self._limits.smallest))

    def _exact(self, factor: np.ndarray) -> np.ndarray:
        return np.asarray(factor).astype(to_numpy(self._limits.dtype)).astype(np.float32)

    def _quantize(self, data: np.ndarray, scale: np.ndarray) -> np.ndarray:
        largest = _LARGEST[self.dtype]
        steps: np.ndarray = (data / scale).clip(-largest, largest)
        return (np.rint(steps) if self.dtype == "int8" else steps).astype(to_numpy(self.dtype))


def _typical_error(difference: np.ndarray, exact: np.ndarray) -> float:
    """Row by row, since the few tokens with huge results would hide the error of all others."""
    norms = np.linalg.norm(exact, axis=1)
    errors = np.linalg.norm(difference, axis=1)[norms > 0] / norms[norms > 0]
    return float(errors.mean()) if errors.size else 0.0


def _percentile(magnitudes: np.ndarray, largest: float) -> float:
    return float(np.percentile(magnitudes, _PERCENTILE))


def _entropy(magnitudes: np.ndarray, largest: float) -> float:
    """The threshold at which 128 levels lose the least information about the histogram."""
    counts = np.histogram(magnitudes, _BINS, (0, largest))[0].astype(np.float64)
    # The zeros of a ReLU are exact at any scale, and would outweigh all else.
    counts[0] = counts[1]

    def divergence(end: int) -> float:
        clipped = counts[:end].copy()
        clipped[-1] += counts[end:].sum()
        used, level = clipped > 0, np.arange(end) * _LEVELS // end
        spread = np.bincount(level, counts[:end]) / np.maximum(np.bincount(level, used), 1)
        wanted, kept = clipped[used], np.maximum(spread[level][used], 1e-3)
        wanted, kept = wanted / max(wanted.sum(), 1), kept / max(kept.sum(), 1)
        return float(np.sum(wanted * np.log(wanted / kept)))

    return largest * min(range(_BINS, _LEVELS - 1, -16), key=divergence) / _BINS


_THRESHOLDS: dict[str, Callable[[np.ndarray, float], float]] = {
    "max": lambda magnitudes, largest: largest,
    "percentile": _percentile,
    "entropy": _entropy,
}
