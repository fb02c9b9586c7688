"""TVM's layout strings, and the channels-first order that TensorRT's layers take."""

from ..builder import GraphBuilder
from ..values import Unsupported, Value


def spatial_letters(op: str) -> str:
    """The axes that an op works along, from the "1d", "2d" or "3d" in its name."""
    return "W" if "1d" in op else "DHW" if "3d" in op else "HW"


def axes_of(letters: str, layout: str) -> list[int]:
    """Where each of the letters stands in a plain layout."""
    _require_plain(layout)
    if not set(letters) <= set(layout):
        raise Unsupported(f"layout {layout} lacks one of the axes {letters}")
    return [layout.index(letter) for letter in letters]


def relayout(graph: GraphBuilder, data: Value, source: str, target: str) -> Value:
    _require_plain(target)
    order = axes_of(target, source)
    if len(order) != data.rank:
        raise Unsupported(f"layout {source} does not fit {data.rank} dimensions")
    return graph.transpose(data, order)


def _require_plain(layout: str) -> None:
    if not (layout.isalpha() and layout.isupper()):
        raise Unsupported(f"layout {layout} is blocked")
