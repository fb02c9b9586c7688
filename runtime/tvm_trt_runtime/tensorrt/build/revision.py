"""The revision of all that turns a subgraph into a network: rewrites, workarounds and layers.

Raise it with any change to those. The cache then starts afresh. An engine in a library keeps
serving, unless a later revision is listed here as mending its subgraph.
"""

from ...ir import Subgraph
from ...ir.rewriter import Pass, PassContext
from .workarounds import attention, convolutions, fusions

REVISION = 8

# For each revision that mends wrong engines, the workarounds that it brought.
_MENDS: dict[int, tuple[Pass[PassContext], ...]] = {
    2: (
        convolutions.convolve_dilated_input,
        convolutions.unfuse_convolution,
        fusions.keep_bias_of_gate,
        fusions.separate_resizes,
    ),
    3: (fusions.copy_returned_part,),
    4: (attention.avoid_fused_attention,),
    5: (convolutions.keep_upper_limit,),
}


def is_outdated(revision: int, subgraph: Subgraph) -> bool:
    later = (each for number, passes in _MENDS.items() if number > revision for each in passes)
    return any(each(subgraph, PassContext()) for each in later)
