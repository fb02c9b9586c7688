"""What a converter of ours is given in Relay's frontend, and the table of those converters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tvm import relay
from tvm.relay.frontend.common import infer_type

from ..onnx_unrolling import Unrolling
from ..registry import Converters


@dataclass(frozen=True)
class Node:
    op: str
    opset: int
    # Past its end, this list gives None.
    inputs: Any
    # Those that the model states, with strings as bytes.
    attrs: dict[str, Any]
    unrolling: Unrolling
    # The frontend's own converters, by opset.
    converters: Callable[[int], dict[str, Any]]

    def stock(self, *inputs: Any, op: str = "", opset: int = 0, **changed: Any) -> Any:
        """What the frontend makes of this node with some changes. None drops an attribute."""
        attrs = {key: each for key, each in (self.attrs | changed).items() if each is not None}
        operands = type(self.inputs)(inputs or self.inputs)
        return self.converters(opset or self.opset)[op or self.op](operands, attrs, {})

    def results(self, *tensors: Any) -> Any:
        """As many of these as the node has outputs."""
        count = self.attrs["tvm_custom"]["num_outputs"]
        return outputs(*tensors[:count]) if count > 1 else tensors[0]

    def text(self, attribute: str, default: str) -> str:
        return str(self.attrs[attribute].decode()) if attribute in self.attrs else default


CONVERTERS = Converters()
converter = CONVERTERS.register


def type_of(tensor: Any) -> tuple[list[Any], str]:
    """The shape, with None for a dynamic size, and the dtype."""
    kind = infer_type(tensor).checked_type
    return [getattr(size, "value", None) for size in kind.shape], kind.dtype


def values_of(tensor: Any) -> Any:
    """The array of a constant, and else None."""
    return tensor.data.numpy() if isinstance(tensor, relay.Constant) else None


def cast(tensor: Any, dtype: str) -> Any:
    return tensor if type_of(tensor)[1] == dtype else relay.cast(tensor, dtype)


def outputs(*tensors: Any) -> Any:
    return relay.TupleWrapper(relay.Tuple(tensors), len(tensors))
