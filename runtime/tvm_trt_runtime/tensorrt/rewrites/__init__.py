"""Restates parts of a subgraph in equal forms for which TensorRT-RTX has faster kernels.

They apply as an engine is built, so libraries do not depend on them. All are for float16, in which
each was measured. A new form may round at other places.
"""

from ...subgraph import Subgraph
from ...subgraph.rewriting import Rewritten
from .attention import narrow_mask, simplify_scores
from .convolutions import join_shortcut, multiply_patches, pack_image
from .editor import Rewrite, edited
from .products import align_columns, merge_heads

REWRITES: tuple[Rewrite, ...] = (
    simplify_scores,
    narrow_mask,
    merge_heads,
    align_columns,
    multiply_patches,
    pack_image,
    join_shortcut,
)


def rewritten(
    subgraph: Subgraph,
    refittable: bool,
    rewrites: tuple[Rewrite, ...] = REWRITES,
    dtype: str | None = "float16",
) -> Rewritten:
    """Inputs and outputs stay the same objects. A refittable engine keeps its named weights."""
    origins = {node: node for node in subgraph.nodes}
    for rewrite in rewrites:
        subgraph, earlier = edited(subgraph, rewrite, refittable, dtype)
        origins = {node: origins[origin] for node, origin in earlier.items()}
    return Rewritten(subgraph, origins)
