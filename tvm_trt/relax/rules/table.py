"""The rules for Relax. Ops go by their names without the prefix "relax."."""

from ...lowering.tables import RELAX

RULES = RELAX
rule = RULES.rule
decline = RULES.decline
