"""The rules for Relay."""

from ...lowering.tables import RELAY

RULES = RELAY
rule = RULES.rule
decline = RULES.decline
