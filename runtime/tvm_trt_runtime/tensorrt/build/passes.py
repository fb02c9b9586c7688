"""The passes that a subgraph goes through as its engine is built, in order."""

from collections.abc import Sequence

from ...ir import Subgraph
from ...ir.rewriter import Pass, PassContext, Rewritten, run_passes, with_bodies
from .. import api
from .rewrites import (
    attention,
    attention_layer,
    convolutions,
    decoding,
    epilogues,
    gathers,
    groups,
    matmuls,
    norms,
    pooling,
    upsampling,
)
from .workarounds import attention as faulty_attention
from .workarounds import convolutions as faulty_convolutions
from .workarounds import fusions, quotients, small_networks
from .workarounds.unfused import isolate_layers

# The names of the rewrites that are on. None stands for `default_forms()`.
Forms = frozenset[str] | None

# Each gives a form that is equal up to rounding. A library that `tune` wrote holds their names.
REWRITES: tuple[Pass[PassContext], ...] = (
    decoding.group_queries,
    decoding.add_second_query,
    attention.simplify_scores,
    attention.narrow_mask,
    attention.store_mask,
    gathers.store_indices,
    gathers.gather_whole_rows,
    matmuls.merge_qkv,
    attention_layer.causal_attention_layer,
    attention_layer.attention_layer,
    norms.large_norm_layer,
    norms.group_norm_layer,
    norms.flatten_pixels,
    matmuls.align_columns,
    convolutions.multiply_patches,
    convolutions.pack_image,
    convolutions.join_shortcut,
    convolutions.fold_long_kernel,
    convolutions.signal_as_column,
    upsampling.convolve_before_upsampling,
    upsampling.shuffle_whole_pixels,
    upsampling.deconvolve_by_phases,
    groups.widen_groups,
    pooling.pool_before_mean,
    epilogues.split_tokens_first,
    epilogues.gelu_without_erf,
    epilogues.flatten_rows,
)
_ONLY_WHEN_TUNED = {
    # It is seldom faster than the kernel that TensorRT fuses from matmuls and a softmax.
    attention_layer.attention_layer,
    # For small groups it has not been measured.
    norms.group_norm_layer,
    # Its speed has not been measured.
    decoding.add_second_query,
}
# Two forms are not rewrites. This one asks RTX for a plan that is not portable.
FOR_THIS_GPU = "for_this_gpu"
# See `channels_last.py`. The native runtime would refuse the shapes of such a plan.
BIND_CHANNELS_LAST = "bind_channels_last"
# They come last, since a rewrite may make a form that TensorRT gets wrong.
WORKAROUNDS: tuple[Pass[PassContext], ...] = (
    faulty_convolutions.convolve_dilated_input,
    faulty_convolutions.unfuse_convolution,
    faulty_convolutions.keep_upper_limit,
    small_networks.keep_digits,
    faulty_attention.avoid_fused_attention,
    faulty_attention.separate_masks,
    faulty_attention.reshape_single_head,
    fusions.keep_bias_of_gate,
    fusions.separate_resizes,
    fusions.copy_returned_part,
    fusions.unfuse_dequantization,
    fusions.copy_self_matmul,
    small_networks.deepen_chained_matmul,
    fusions.detach_from_window,
    quotients.refine_rounded_quotient,
    quotients.refine_coordinates,
    fusions.reshape_gathered,
    fusions.unpack_unusual_int4,
)


def default_forms() -> frozenset[str]:
    chosen = set(REWRITES) - _ONLY_WHEN_TUNED if api.GAINS_FROM_REWRITES else set()
    return frozenset(each.__name__ for each in chosen)


def chosen_rewrites(forms: Forms) -> list[Pass[PassContext]]:
    chosen = default_forms() if forms is None else forms
    return [each for each in (matmuls.without_quantization, *REWRITES) if each.__name__ in chosen]


def builder_forms(forms: Forms) -> frozenset[str]:
    return (forms or frozenset()) & {FOR_THIS_GPU, BIND_CHANNELS_LAST}


def applicable_forms(subgraphs: Sequence[Subgraph]) -> list[str]:
    """The rewrites that change any of these, after the default ones before them."""
    found, defaults = set(), default_forms()
    for subgraph in subgraphs:
        for each in REWRITES:
            if rewritten := each(subgraph, PassContext()):
                found.add(each)
                subgraph = rewritten.subgraph if each.__name__ in defaults else subgraph
    return [each.__name__ for each in REWRITES if each in found]


def prepared(
    subgraph: Subgraph, refittable: bool, unfused: bool = False, forms: Forms = None
) -> Rewritten:
    """Inputs and outputs stay the same objects."""
    passes = (*chosen_rewrites(forms), *WORKAROUNDS)
    if unfused:
        passes = (isolate_layers, *WORKAROUNDS)

    def prepare_bodies(outer: Subgraph, _: PassContext) -> Rewritten | None:
        return with_bodies(
            outer, lambda _, body: prepared(body, refittable, unfused, forms).subgraph
        )

    return run_passes((*passes, prepare_bodies), subgraph, PassContext(refittable))
