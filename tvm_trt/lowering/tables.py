"""The rule table of each front end. An op that both read alike has one rule, in `ops/`."""

from collections.abc import Callable, Sequence

from .rules import F, RuleSet

RELAX, RELAY = RuleSet(), RuleSet()


def shared_rule(
    *ops: str, relax: Sequence[str] = (), relay: Sequence[str] = (), limits: str = ""
) -> Callable[[F], F]:
    """`ops` are the names in both front ends, and `relax` and `relay` those in only one."""
    for_relax = RELAX.rule(*ops, *relax, limits=limits)
    for_relay = RELAY.rule(*ops, *relay, limits=limits)
    return lambda lower: for_relax(for_relay(lower))
