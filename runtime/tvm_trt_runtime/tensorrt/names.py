"""What TensorRT calls the parts of a subgraph, and the way back to the user's own names.

TensorRT gets numbered names, since a model's need be neither unique nor plain text.
"""

import re

from ..ir import Node, Subgraph

# "input0" is left as it is: that is also TensorRT's word for the first operand of a layer.
_OUR_NAME = re.compile(r"(?<![A-Za-z0-9])(?:node(\d+)_\d+(_output\w*)?|(?:output|size)\d+\b)")
# A fused run of layers, named after its first and last, of which neither need be at fault.
_FUSED_RUN = re.compile(r"ForeignNode\[[^]]*\.\.\.[^]]*\]")


def layer_name(node: int, layer: int) -> str:
    return f"node{node}_{layer}"


def size_names(subgraph: Subgraph) -> dict[str, str]:
    """TensorRT's name for each label among the sizes of the inputs."""
    sizes = (size for index in subgraph.used_inputs() for size in subgraph.inputs[index].shape)
    labels = dict.fromkeys(size for size in sizes if isinstance(size, str))
    return {label: f"size{number}" for number, label in enumerate(labels)}


def blamed_node(message: str, subgraph: Subgraph) -> Node | None:
    """The node that a message of TensorRT's names first."""
    numbers = (int(m[1]) for m in _OUR_NAME.finditer(_FUSED_RUN.sub("", message)) if m[1])
    return next((subgraph.nodes[n] for n in numbers if n < len(subgraph.nodes)), None)


def describe_span(subgraph: Subgraph) -> str:
    """Which partition is meant, where TensorRT names no node."""
    names = [name for node in subgraph.nodes for name in node.sources]
    return f"the partition from {names[0]!r} to {names[-1]!r}" if names else "a partition"


def in_users_terms(message: str, subgraph: Subgraph) -> str:
    """A message of TensorRT's, with the user's names in the place of the numbered ones."""
    known = {name: label for label, name in size_names(subgraph).items()}
    known |= {f"output{index}": tensor.name for index, tensor in enumerate(subgraph.outputs)}

    def replacement(match: re.Match[str]) -> str:
        if match[1] is None:
            return repr(known[match[0]]) if known.get(match[0]) else match[0]
        if int(match[1]) >= len(subgraph.nodes):
            return match[0]
        node = subgraph.nodes[int(match[1])]
        names = "+".join(map(repr, node.sources)) or node.op.name
        return f"the result of {names}" if match[2] else names

    return _OUR_NAME.sub(replacement, message)
