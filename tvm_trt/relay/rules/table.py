"""The pattern table for Relay."""

from ...lowering import RuleSet
from ...lowering.composites import conv_bias_activation

RULES = RuleSet()
rule = RULES.rule
decline = RULES.decline

RULES.composites.append(
    conv_bias_activation(
        {"nn.conv2d", "nn.conv3d", "nn.conv2d_transpose", "nn.conv3d_transpose"},
        {"nn.bias_add", "add"},
        {"nn.relu", "nn.leaky_relu", "clip", "sigmoid", "tanh"},
    )
)
