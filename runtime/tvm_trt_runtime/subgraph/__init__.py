"""The names of `ir` and `format` that the rules of users may import."""

from ..format.bundle import Bundle, Manifest, TensorSpec
from ..ir import Bounds, Dim, Node, Subgraph, Tensor, Weight

__all__ = [
    "Bounds", "Bundle", "Dim", "Manifest", "Node", "Subgraph", "Tensor", "TensorSpec", "Weight",
]  # fmt: skip
