"""The one measure of error, for outputs and for inner tensors."""

import math

import numpy as np

# Values from here on are fills, such as -1e30. They would swamp the rest.
_FILL = 1e8


def relative_error(actual: np.ndarray, expected: np.ndarray, masked: float | None = None) -> float:
    """The largest difference over the largest value; for integers, the share that differ.

    A NaN or an infinity where `expected` has none makes it infinite. With `masked`, two values
    that are both below that number count as equal.
    """
    if actual.shape != expected.shape:
        return math.inf
    if expected.dtype.kind in "biu":
        return float(np.mean(actual != expected)) if expected.size else 0.0
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    plain = np.abs(expected) < _FILL
    if masked is not None:
        hidden = (actual < masked) & (expected < masked)
        same, plain = same | hidden, plain & ~hidden
    scale = max(np.abs(expected[plain]).max(initial=0), np.finfo(np.float32).tiny)
    with np.errstate(invalid="ignore"):
        errors = np.abs(actual - expected) / np.where(plain, scale, np.abs(expected))
    worst = float(np.asarray(errors)[~same].max(initial=0))
    return math.inf if math.isnan(worst) else worst
