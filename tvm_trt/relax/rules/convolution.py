"""Rules for convolutions."""

from ...lowering.convolution import LIMITS, OPS, convolution
from .table import rule

rule(*OPS, limits=LIMITS)(convolution)
