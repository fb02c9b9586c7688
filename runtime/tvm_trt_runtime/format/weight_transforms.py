"""Repeats on a new array what the compiler did to a weight, from the weight's `transforms`."""

import re
from collections.abc import Sequence

import numpy as np

from ..errors import FormatError, InputError
from ..ir import Weight, dtypes

_CASTS = {f"cast {dtype}": dtype for dtype in dtypes.FLOATS}
_TRANSPOSITION = re.compile(r"transpose ([0-9x]{1,200}) by ([0-9,]{1,20})")


def transposition(shape: Sequence[int], order: Sequence[int]) -> str:
    """It names the shape that it starts from, so that reshapes need no record of theirs."""
    return f"transpose {'x'.join(map(str, shape))} by {','.join(map(str, order))}"


def can_replay(transform: str) -> bool:
    is_transposition = _TRANSPOSITION.fullmatch(transform) is not None
    return transform == "reshape" or transform in _CASTS or is_transposition


def replay(stored: Weight, array: np.ndarray) -> np.ndarray:
    """What `stored` would hold if the model had been compiled with `array`. It may be a view."""
    try:
        for transform in stored.transforms:
            if transform in _CASTS:
                array = _cast(array, _CASTS[transform], stored)
            elif found := _TRANSPOSITION.fullmatch(transform):
                shape, order = found[1].split("x"), found[2].split(",")
                array = array.reshape([*map(int, shape)]).transpose([*map(int, order)])
            elif transform != "reshape":
                raise ValueError(f"{transform!r} cannot be repeated")
        if array.dtype != stored.data.dtype:
            raise ValueError(f"it gives {array.dtype}, not {stored.data.dtype}")
        return array.reshape(stored.data.shape)
    except (ValueError, OverflowError) as error:
        raise FormatError(f"the record of weight {stored.source!r} is invalid: {error}") from None


def _cast(array: np.ndarray, dtype: str, stored: Weight) -> np.ndarray:
    with np.errstate(over="ignore"):
        result = array.astype(dtypes.to_numpy(dtype))
    if (np.isinf(result) & np.isfinite(array)).any():
        raise InputError(
            f"weight {stored.source!r} is stored in {dtype}, which cannot hold its new values"
        )
    return result
