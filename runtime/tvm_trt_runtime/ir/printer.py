"""A subgraph as text, a line for each node."""

import dataclasses

from ..text import printable
from .graph import Subgraph, Tensor

_SHOWN_VALUES = 8


def to_text(subgraph: Subgraph) -> str:
    numbers = {tensor: index for index, tensor in enumerate(subgraph.tensors())}

    def defined(tensor: Tensor) -> str:
        return f"%{numbers[tensor]}: {tensor.dtype}[{', '.join(map(str, tensor.shape))}]"

    def used(tensor: Tensor) -> str:
        if not tensor.weight:
            return f"%{numbers[tensor]}"
        if tensor.weight.data.size <= _SHOWN_VALUES:
            return str(tensor.weight.data.tolist())
        return f"{tensor.weight.source or 'constant'}{list(tensor.shape)}"

    lines = [f"subgraph({', '.join(map(defined, subgraph.inputs))}):"]
    for node in subgraph.nodes:
        attributes = (f"{name}={value}" for name, value in dataclasses.asdict(node.op).items())
        call = f"{node.op.name}({', '.join([*map(used, node.inputs), *attributes])})"
        remark = f"  # {', '.join(node.sources)}" if node.sources else ""
        lines.append(f"  {', '.join(map(defined, node.outputs))} = {call}{remark}")
    lines.append(f"  return {', '.join(map(used, subgraph.outputs))}")
    return "\n".join(map(printable, lines))
