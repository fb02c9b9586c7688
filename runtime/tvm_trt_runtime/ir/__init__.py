"""The subgraph in memory: primitives, and the matcher, editor, verifier and printer of passes."""

from .graph import Bounds, Dim, Node, Subgraph, Tensor, Weight

__all__ = ["Bounds", "Dim", "Node", "Subgraph", "Tensor", "Weight"]
