"""The rules for Relax. Ops go by their names without the prefix "relax."."""

from ...lowering import RuleSet

RULES = RuleSet()
rule = RULES.rule
decline = RULES.decline
