"""Judges the results by the project's goals for speed."""

import math
import statistics
from typing import NamedTuple

from .cases import BATCHES, CUTS, ONE_OP, OURS, PARSER, PARSER_GRAPH, RECIPES, TORCH
from .results import Results, label, median_ms, time_ratios

MET, MISSED, INCOMPLETE = "met", "MISSED", "incomplete"
_CASES = len(RECIPES) * len(BATCHES)
# In float16 a score near the threshold may fall on its other side, so some always differ.
_DIFFERING_DETECTIONS = 0.1


class Verdict(NamedTuple):
    goal: str
    measured: str
    outcome: str


def verdicts(results: Results) -> list[Verdict]:
    """A goal is incomplete, whatever the figure, if a case that it covers has no result."""
    cases = [
        case for case in results["cases"] if case["model"] in RECIPES and case["batch"] in BATCHES
    ]
    results = {**results, "cases": cases}
    return [
        _errors(results),
        _detections(results),
        *_against_the_graph(results),
        _at_batch_one(results, PARSER, "the plain parser", 1.3),
        _at_batch_one(results, TORCH, "torch.compile", 1.2),
        _cut(results),
        _one_op(results),
        _start_up(results),
    ]


def _unmeasured(goal: str) -> Verdict:
    return Verdict(goal, "not measured", INCOMPLETE)


def _judged(goal: str, measured: str, is_met: bool, cases: int = 1, wanted: int = 1) -> Verdict:
    if cases < wanted:
        return Verdict(goal, f"{measured}; {cases} of {wanted} cases", INCOMPLETE)
    return Verdict(goal, measured, MET if is_met else MISSED)


def _errors(results: Results) -> Verdict:
    # The parser's worst error may be a race, which must not excuse ours.
    goal, ratios = "Our worst error is at most 1.5 times the parser's median error", {}
    for case in results["cases"]:
        ours, theirs = (case["contenders"].get(name, {}) for name in (OURS, PARSER_GRAPH))
        if "worst_error" in ours and 0 < theirs.get("median_error", 0) < math.inf:
            ratios[label(case)] = ours["worst_error"] / theirs["median_error"]
    return _each_at_most(goal, ratios, 1.5)


def _each_at_most(goal: str, ratios: dict[str, float], limit: float) -> Verdict:
    if not ratios:
        return _unmeasured(goal)
    worst, above = max(ratios, key=ratios.get), sum(ratio > limit for ratio in ratios.values())
    measured = f"at most {ratios[worst]:.2f} ({worst}), {above} above"
    return _judged(goal, measured, not above, len(ratios), _CASES)


def _detections(results: Results) -> Verdict:
    goal = f"At most {_DIFFERING_DETECTIONS:.0%} of our detections differ from float32's"
    records = [case["contenders"].get(OURS, {}) for case in results["cases"]]
    shares = [each["differing_detections"] for each in records if "differing_detections" in each]
    if not shares:
        return _unmeasured(goal)
    worst = max(shares)
    return _judged(goal, f"{worst:.1%}", worst <= _DIFFERING_DETECTIONS, len(shares), len(BATCHES))


def _against_the_graph(results: Results) -> list[Verdict]:
    each = "Each case takes at most 1.05 times as long as the parser with a CUDA graph"
    mean, wins = "Their geometric mean is at most 1.00", "Two of them are 1.10 times as fast"
    if not (ratios := time_ratios(results, PARSER_GRAPH)):
        return [_unmeasured(goal) for goal in (each, mean, wins)]
    average = statistics.geometric_mean(ratios.values())
    faster = sum(1 / ratio >= 1.1 for ratio in ratios.values())
    return [
        _each_at_most(each, ratios, 1.05),
        _judged(mean, f"{average:.3f}", average <= 1, len(ratios), _CASES),
        _judged(wins, f"{faster}", faster >= 2, len(ratios), _CASES),
    ]


def _at_batch_one(results: Results, opponent: str, title: str, least: float) -> Verdict:
    goal = f"At batch 1, {least} times as fast as {title}, by geometric mean"
    if not (ratios := time_ratios(results, opponent, batch=1)):
        return _unmeasured(goal)
    speed = 1 / statistics.geometric_mean(ratios.values())
    return _judged(goal, f"{speed:.2f}", speed >= least, len(ratios), len(RECIPES))


def _cut(results: Results) -> Verdict:
    goal = "Each further cut costs at most 5 µs"
    (few, many), (short, long) = CUTS.values(), map(median_ms, map(results["overheads"].get, CUTS))
    if not (short and long):
        return _unmeasured(goal)
    cost = (long - short) * 1e3 / (many - few)
    measured = f"{cost:.1f} µs ({short * 1e3:.0f} µs with {few}, {long * 1e3:.0f} µs with {many})"
    return _judged(goal, measured, cost <= 5)


def _one_op(results: Results) -> Verdict:
    goal = "A whole run of a one-op model takes at most 25 µs"
    if not (milliseconds := median_ms(results["overheads"].get(ONE_OP))):
        return _unmeasured(goal)
    return _judged(goal, f"{milliseconds * 1e3:.1f} µs", milliseconds * 1e3 <= 25)


def _start_up(results: Results) -> Verdict:
    goal = "With a warm cache, ResNet-50's first result comes within 1.5 s of load"
    if not (runs := results["start_up"].get("seconds")):
        return _unmeasured(goal)
    run = sorted(runs, key=lambda each: each["total"])[len(runs) // 2]
    measured = "{total:.2f} s (CUDA {cuda:.2f}, load {load:.2f}, first run {first_run:.2f})"
    return _judged(goal, measured.format(**run), run["total"] <= 1.5)
