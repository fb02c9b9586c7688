"""Reads the figures out of the results, as the JSON file has them."""

import statistics
from typing import Any

from .cases import OURS

Results = dict[str, Any]


def median_ms(record: dict[str, Any] | None) -> float | None:
    """None for a contender that failed or did not run."""
    times = (record or {}).get("milliseconds")
    return statistics.median(times) if times else None


def label(case: dict[str, Any]) -> str:
    return f"{case['model']}, {case['batch']}"


def time_ratios(results: Results, opponent: str, batch: int | None = None) -> dict[str, float]:
    """Our time over the opponent's, for each case that has both."""
    ratios = {}
    for case in results["cases"]:
        ours, theirs = (median_ms(case["contenders"].get(name)) for name in (OURS, opponent))
        if ours and theirs and batch in (None, case["batch"]):
            ratios[label(case)] = ours / theirs
    return ratios
