"""Images that an engine shares with kernels outside it, which want their channels last.

TensorRT would copy such an image to transpose it for a convolution, although its convolutions have
their channels last too. Declared with channels first in the format HWC8, it has the same bytes and
needs no copy.
"""

from typing import Any

from ...ir import Subgraph, Tensor
from ...ir import primitives as p
from ...ir.dataflow import CHANNELS_FIRST, CHANNELS_LAST, Dataflow
from ..api import trt

FORMATS = 1 << int(trt.TensorFormat.HWC8)


def images_of(subgraph: Subgraph) -> dict[Tensor, Tensor]:
    """Its inputs and outputs that are only a transposition away from channels first, with those."""
    flow, found = Dataflow(subgraph), {}
    for node in subgraph.nodes:
        source, result = node.inputs[0], node.outputs[0]
        if node.op == p.Transpose(CHANNELS_FIRST) and source in subgraph.inputs:
            found[source] = result
        is_last = node.op == p.Transpose(CHANNELS_LAST) and result in flow.outputs
        # A tensor is bound only once.
        if is_last and source in flow.makers and source not in (*flow.outputs, *found.values()):
            found[result] = source
    return {
        image: twin
        for image, twin in found.items()
        if image.dtype == "float16" and int(image.shape[3]) % 8 == 0
    }


def add_input(network: Any, name: str, twin: Tensor) -> Any:
    given = network.add_input(name, trt.float16, twin.shape)
    given.allowed_formats = FORMATS
    shuffle = network.add_shuffle(given)
    shuffle.first_transpose = CHANNELS_LAST
    return shuffle.get_output(0)
