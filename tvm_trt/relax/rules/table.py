"""The pattern table for Relax. Ops go by their names without the prefix "relax."."""

from ...lowering import RuleSet
from ...lowering.composites import convolution_composites

RULES = RuleSet()
rule = RULES.rule
decline = RULES.decline

RULES.composites += convolution_composites(
    additions={"add"},
    activations={"nn.relu", "nn.leakyrelu", "clip", "sigmoid", "tanh"},
)
