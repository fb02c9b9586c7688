"""The graph builder of the importers that write Relax. Every tensor has a symbolic shape."""

from .graph import Graph, Tensor

__all__ = ["Graph", "Tensor"]
