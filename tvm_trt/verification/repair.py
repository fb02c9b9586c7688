"""Looks for few nodes to keep in float32, with few trials."""

from collections.abc import Callable, Sequence

Passes = Callable[[Sequence[str]], bool]


def smallest_repair(
    likely: Sequence[str], others: Sequence[str], passes: Passes
) -> list[str] | None:
    """Names with which the model passes, none of which can be dropped. None if all do not do.

    Both lists have the best guesses first. The model must fail with no name.
    """
    ranked, count = [*likely, *others], max(len(likely), 1)
    while not passes(ranked[:count]):
        if count >= len(ranked):
            return None
        count *= 2
    chosen = ranked[:count]
    # Keeping more nodes can make things worse, so only sets that were seen to pass are adopted.
    size = max(len(chosen) // 2, 1)
    while True:
        for end in range(len(chosen), 0, -size):
            fewer = chosen[: max(end - size, 0)] + chosen[end:]
            if fewer and passes(fewer):
                chosen = fewer
        if size == 1:
            return chosen
        size = (size + 1) // 2
