"""The pattern table for Relay."""

from ...lowering import RuleSet
from ...lowering.composites import convolution_composites

RULES = RuleSet()
rule = RULES.rule
decline = RULES.decline

RULES.composites += convolution_composites(
    additions={"nn.bias_add", "add"},
    activations={"nn.relu", "nn.leaky_relu", "clip", "sigmoid", "tanh"},
)
