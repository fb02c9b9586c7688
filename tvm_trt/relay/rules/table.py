"""The rules for Relay."""

from ...lowering import RuleSet

RULES = RuleSet()
rule = RULES.rule
decline = RULES.decline
