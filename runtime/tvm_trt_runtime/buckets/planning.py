"""Decides which dynamic axes of a subgraph are padded, and to which sizes."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..format import records
from ..ir import Bounds, Node, Subgraph
from ..ir.kv_cache import kv_caches
from ..ir.sizes import Dim, Symbol, symbols_of
from .bucketing import Bucketing, Sizes
from .choice import chosen, most_buckets
from .conditions import Conditions, Refusal, evaluate, find_ties, sample_points
from .padding import Padded, pad

# `Options.buckets`.
Given = Mapping[str, Sequence[int]] | None

# How far past a bucket to look for a size that the model takes, such as 16 * k + 1.
_SEARCH = 64


class BucketPlan(NamedTuple):
    # None if no axis is padded.
    bucketing: Bucketing | None
    # For each dynamic axis that is not, why.
    exact: dict[str, str]


def stored_buckets(options: Mapping[str, Any]) -> Given:
    """Among a manifest's options."""
    stored = options.get("buckets")
    return stored and records.parse(dict[str, tuple[int, ...]], stored, "options.buckets")


def plan_buckets(subgraph: Subgraph, given: Given = None) -> BucketPlan:
    sizes = (size for index in subgraph.used_inputs() for size in subgraph.inputs[index].shape)
    labels = dict.fromkeys(size for size in sizes if isinstance(size, str))
    symbols = {label: Symbol(label, subgraph.bounds.get(label)) for label in labels}
    exact = {k: why for k in labels if (why := _excluded(k, subgraph, given))}
    if labels and kv_caches(subgraph):
        exact = dict.fromkeys(labels, "padding would copy the KV cache at each call") | exact
    ties: dict[Symbol, Dim] = {}
    while padded := frozenset(symbol for label, symbol in symbols.items() if label not in exact):
        conditions = Conditions(padded, sample_points(symbols.values(), ties))
        try:
            result = pad(subgraph, symbols, conditions)
            # Sizes that are tied make more formulas equal, so the pass runs once more.
            if not ties and (ties := find_ties(conditions.found)):
                continue
            _check_ties(ties, conditions)
            bucketing = _bucketed(result, symbols, conditions, padded, ties, given or {})
            _check_coverage(bucketing, symbols, conditions, ties)
        except Refusal as refusal:
            blamed = padded & refusal.symbols or padded
            exact |= {s.name: _at(conditions.node, str(refusal)) for s in blamed}
        else:
            return BucketPlan(
                bucketing, {label: exact[label] for label in labels if label in exact}
            )
    return BucketPlan(None, {label: exact[label] for label in labels})


def _excluded(label: str, subgraph: Subgraph, given: Given) -> str | None:
    if given is not None and (not given or (label in given and not given[label])):
        return "the option buckets keeps it exact"
    if label not in subgraph.bounds:
        return "it has no bounds"
    return None if subgraph.nodes else "nothing is computed from it"


def _at(node: Node | None, reason: str) -> str:
    return f"{node.describe()}: {reason}" if node else reason


def _check_ties(ties: Mapping[Symbol, Dim], conditions: Conditions) -> None:
    for symbol, formula in ties.items():
        group = {symbol, *symbols_of([formula])}
        if not conditions.is_padded(symbol) and conditions.is_padded(formula):
            conditions.node = None
            raise Refusal(f"it must agree with {symbol.name!r}, which is exact", group)


def _bucketed(
    result: Padded,
    symbols: Mapping[str, Symbol],
    conditions: Conditions,
    padded: frozenset[Symbol],
    ties: Mapping[Symbol, Dim],
    given: Mapping[str, Sequence[int]],
) -> Bucketing:
    tied = {symbol.name: formula for symbol, formula in ties.items() if symbol in padded}
    bounds = {k: v for k, v in result.subgraph.bounds.items() if symbols.get(k) in padded}
    bounds = {label: span for label, span in bounds.items() if label not in tied}
    given = dict(given)
    for label, formula in tied.items():
        if label in given and isinstance(formula, Symbol):
            given.setdefault(formula.name, given[label])
    # An axis that only integers have, such as a mask's that is indexed, costs nothing to pad.
    needed = symbols_of([*itertools.chain(*result.float_shapes), *tied.values()])
    cheap = {k: () for k in bounds if result.float_shapes and symbols[k] not in needed}
    sizes = chosen(
        bounds, cheap | given, _axis_of_rows(result, bounds), most_buckets(result.subgraph)
    )
    first = Bucketing(result, symbols, conditions.found, sizes, tied)
    usual = tuple((symbol.points or (1, 64))[1] for symbol in symbols.values())
    buckets = {label: _fitting(first, usual, label, span) for label, span in bounds.items()}
    return Bucketing(result, symbols, conditions.found, buckets, tied)


def _axis_of_rows(result: Padded, bounds: Mapping[str, Bounds]) -> str | None:
    """The longest that can leave the matmuls of most weights with one row, as in decoding.

    For one row of a dynamic shape, TensorRT-RTX has a kernel that takes three times as long as
    that for two.
    """
    weights: Counter[str] = Counter()
    for rows, elements in result.matmul_rows:
        symbols = symbols_of([rows])
        if all(s.name in bounds and bounds[s.name].min == 1 for s in symbols):
            is_single = evaluate(rows, dict.fromkeys(symbols, 1)) == 1
            weights.update({s.name: elements * is_single for s in symbols})
    # A table of embeddings is as large as the matmul that scores its rows.
    total = sum(weight.data.size for weight in result.original.weights())
    found = (label for label in sorted(weights) if 3 * weights[label] > total)
    return max(found, key=lambda label: bounds[label].max, default=None)


def _fitting(bucketing: Bucketing, usual: Sizes, label: str, span: Bounds) -> Sizes:
    """Each bucket becomes the nearest size that the model takes."""

    def fits(size: int) -> bool:
        pairs = zip(bucketing.labels, usual, strict=True)
        sizes = bucketing.tied(tuple(size if each == label else other for each, other in pairs))
        return span.min <= size <= span.max and bucketing.fits(sizes)

    found = set()
    for size in bucketing.buckets[label]:
        nearby = [*range(size, size + _SEARCH), *range(size - 1, size - _SEARCH, -1)]
        found.add(next(filter(fits, nearby), size) if size else 0)
    return tuple(sorted(found))


def _check_coverage(
    bucketing: Bucketing,
    symbols: Mapping[str, Symbol],
    conditions: Conditions,
    ties: Mapping[Symbol, Dim],
) -> None:
    """A size such as `n % 8` does not grow with `n`, so most calls could not be padded."""
    points = sample_points(symbols.values(), ties)
    calls = [tuple(evaluate(symbol, point) for symbol in symbols.values()) for point in points]
    valid = list(filter(bucketing.fits, calls))
    failures = Counter(map(bucketing.obstacle, valid))
    del failures[None]
    if failures.total() > math.ceil(len(valid) / 4) and (worst := failures.most_common(1)[0][0]):
        conditions.node = conditions.found[worst]
        raise Refusal("its sizes do not grow with the padding", [worst.left, worst.right])
