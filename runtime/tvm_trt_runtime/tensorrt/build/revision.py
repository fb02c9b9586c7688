"""The revision of all that turns a subgraph into a network: rewrites, workarounds and layers.

Raise it with any change to those. The cache then starts afresh. An engine in a library keeps
serving, unless a later revision is listed here as mending its subgraph.
"""

from collections.abc import Callable

from ...ir import Subgraph
from .workarounds.grouped import has_faulty_form

REVISION = 2

# For each revision that mends wrong engines, which subgraphs had them.
_MENDS: dict[int, Callable[[Subgraph], bool]] = {2: has_faulty_form}


def is_outdated(revision: int, subgraph: Subgraph) -> bool:
    return any(number > revision and mends(subgraph) for number, mends in _MENDS.items())
