"""Rules for convolutions."""

from ...lowering.ops.convolution import LIMITS, OPS, convolution
from .table import rule

rule(*OPS, limits=LIMITS)(convolution)
