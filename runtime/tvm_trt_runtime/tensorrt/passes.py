"""The passes that a subgraph goes through as its engine is built, in order."""

from ..subgraph import Subgraph
from ..subgraph.rewriting import Pass, PassContext, Rewritten, run_passes
from . import api, grouped, safeguards
from .rewrites import attention, convolutions, products

REWRITES: tuple[Pass[PassContext], ...] = (
    attention.simplify_scores,
    attention.narrow_mask,
    products.merge_qkv,
    products.align_columns,
    convolutions.multiply_patches,
    convolutions.pack_image,
    convolutions.join_shortcut,
)
# They come last, since a rewrite may make a form that TensorRT gets wrong.
WORKAROUNDS: tuple[Pass[PassContext], ...] = (
    grouped.convolve_dilated_input,
    grouped.unfuse_grouped,
    safeguards.unfuse_dequantization,
    safeguards.copy_self_matmul,
    safeguards.detach_from_window,
    safeguards.refine_rounded_quotient,
)


def prepared(subgraph: Subgraph, refittable: bool) -> Rewritten:
    """Inputs and outputs stay the same objects."""
    passes = (*REWRITES, *WORKAROUNDS) if api.GAINS_FROM_REWRITES else WORKAROUNDS
    return run_passes(passes, subgraph, PassContext(refittable))
