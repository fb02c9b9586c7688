"""What both front ends share: the graph builder, rules, and the logic of each op family."""

from .builder import GraphBuilder
from .rules import Call, RuleSet
from .sizes import Dim, Shape
from .values import Unsupported, Value

__all__ = ["Call", "Dim", "GraphBuilder", "RuleSet", "Shape", "Unsupported", "Value"]
