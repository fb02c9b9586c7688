"""Runs the requests of several callers as few calls of a model."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..errors import TvmTrtError
from ..model import Model
from .predictor import check_rows

# One row of each input or output, by name.
Row = dict[str, np.ndarray]


def run_rows(model: Model, rows: Sequence[Row]) -> list[Row | TvmTrtError]:
    """Rows of equal names, dtypes and shapes run together, so a wrong one fails no other."""
    groups: dict[object, list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        groups[frozenset((name, x.dtype, x.shape) for name, x in row.items())].append(index)
    results: dict[int, Row | TvmTrtError] = {}
    for indices in groups.values():
        results.update(zip(indices, _run_alike(model, [rows[i] for i in indices]), strict=True))
    return [results[index] for index in range(len(rows))]


def _run_alike(model: Model, rows: Sequence[Row]) -> list[Row | TvmTrtError]:
    try:
        outputs = model.run({name: np.stack([row[name] for row in rows]) for name in rows[0]})
        check_rows(outputs, len(rows))
    except TvmTrtError as error:
        if len(rows) == 1:
            return [error]
        # The batch may be above the model's bounds, or the values of one row may be at fault.
        middle = len(rows) // 2
        return _run_alike(model, rows[:middle]) + _run_alike(model, rows[middle:])
    return [{name: y[index, ...] for name, y in outputs.items()} for index in range(len(rows))]
