"""The stored form of a partition. `docs/format.md` specifies it."""

from .bundle import Bundle, Manifest, TensorSpec
from .graph import Bounds, Dim, Node, Subgraph, Tensor, Weight

__all__ = [
    "Bounds", "Bundle", "Dim", "Manifest", "Node", "Subgraph", "Tensor", "TensorSpec", "Weight",
]  # fmt: skip
