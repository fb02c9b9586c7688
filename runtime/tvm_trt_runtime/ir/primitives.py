"""The operations of a subgraph, about one per TensorRT layer.

A primitive's fields are its attributes. `operands` declares its inputs and their dtypes. Operands
named in `SIZES` are 1-D int64 tensors of fixed length: constants, or arithmetic over `shape`.
Axes are never negative, and operands that broadcast have equal ranks.
"""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from .dtypes import ALL, BOOL, BYTES, COMPUTABLE, FLOATS, INTS, NUMBERS, QUANTIZED

SIZES = frozenset({"int64"})
MAX_RANK = 8
MAX_TOP_K = 3840
INT4_BLOCKS = (16, 32, 64, 128, 256)
# Of loops within each other.
MAX_NESTING = 4

Operands = Mapping[str, frozenset[str]]
# Subgraphs, which are themselves made of primitives.
Bodies = tuple[Any, ...]

PRIMITIVES: dict[str, type["Primitive"]] = {}


@dataclass(frozen=True)
class Primitive:
    name: ClassVar[str]
    # An operand whose name ends in "?" is optional, and one that ends in "*" repeats.
    operands: ClassVar[Operands]
    results: ClassVar[int] = 1

    def __init_subclass__(cls, name: str, stored: bool = True) -> None:
        cls.name = name
        if stored:
            PRIMITIVES[name] = cls

    @property
    def result_count(self) -> int:
        return len(self.bodies[0].outputs) if isinstance(self, Loop) else self.results

    def signature(self) -> Operands:
        return self.operands

    def slots(self, count: int) -> list[tuple[str, frozenset[str]]]:
        """The name and dtypes of each operand, with a repeating one spelled out up to `count`."""
        declared = list(self.signature().items())
        if declared[-1][0].endswith("*"):
            declared += declared[-1:] * (count - len(declared))
        return declared

    def refusal(self, dtypes: Sequence[str]) -> str | None:
        """Why operands of these dtypes do not fit, if they do not."""
        usual = self.signature().values()
        if len(usual) == len(dtypes) and all(map(operator.contains, usual, dtypes)):
            return None
        declared = self.slots(len(dtypes))
        fewest = sum(not name.endswith("?") for name, _ in declared)
        label = getattr(self, "kind", self.name)
        if not fewest <= len(dtypes) <= len(declared):
            return f"{label} cannot take {len(dtypes)} operands"
        for (name, allowed), dtype in zip(declared, dtypes, strict=False):
            if dtype not in allowed:
                return f"TensorRT's {label} does not take {dtype} as {name.rstrip('?*')}"
        return None


@dataclass(frozen=True)
class Cast(Primitive, name="cast"):
    """Floats become integers by truncation; anything but zero becomes true.

    A value that becomes int8 or uint8 is in that type's range. uint8 is cast only from a weight,
    from an input of the subgraph, or to an output.
    """

    operands = {"data": COMPUTABLE | BYTES}
    to: str


@dataclass(frozen=True)
class Shape(Primitive, name="shape"):
    operands = {"data": ALL}


UnaryKind = Literal[
    "abs", "neg", "sign", "exp", "log", "sqrt", "recip", "erf", "ceil", "floor", "round",
    "sin", "cos", "tan", "sinh", "cosh", "asin", "acos", "atan", "asinh", "acosh", "atanh",
    "not", "isinf", "isnan",
]  # fmt: skip


@dataclass(frozen=True)
class Unary(Primitive, name="unary"):
    """`round` sends halves to the even neighbour."""

    kind: UnaryKind

    def signature(self) -> Operands:
        special = {"abs": NUMBERS, "neg": NUMBERS, "sign": NUMBERS, "not": BOOL}
        return {"data": special.get(self.kind, FLOATS)}


ActivationKind = Literal[
    "relu", "sigmoid", "tanh", "leaky_relu", "elu", "selu", "softsign", "softplus", "clip",
    "hard_sigmoid", "gelu_erf", "gelu_tanh",
]  # fmt: skip


@dataclass(frozen=True)
class Activation(Primitive, name="activation"):
    """`alpha` and `beta` are TensorRT's: softplus is alpha * log(1 + exp(beta * x)), selu has
    the scale in beta, and clip has its limits in both."""

    operands = {"data": FLOATS}
    kind: ActivationKind
    alpha: float = 0.0
    beta: float = 0.0


BinaryKind = Literal[
    "add", "sub", "mul", "div", "floor_div", "pow", "max", "min",
    "and", "or", "xor", "equal", "greater", "less",
]  # fmt: skip
COMPARISONS = ("equal", "greater", "less")


@dataclass(frozen=True)
class Binary(Primitive, name="binary"):
    """Both operands have one dtype. `div` truncates integers."""

    kind: BinaryKind

    def signature(self) -> Operands:
        special = {"and": BOOL, "or": BOOL, "xor": BOOL, "pow": FLOATS}
        return dict.fromkeys(("left", "right"), special.get(self.kind, NUMBERS))


@dataclass(frozen=True)
class Select(Primitive, name="select"):
    operands = {"condition": BOOL, "if_true": COMPUTABLE, "if_false": COMPUTABLE}


ReduceKind = Literal["sum", "prod", "max", "min", "mean"]


@dataclass(frozen=True)
class Reduce(Primitive, name="reduce"):
    kind: ReduceKind
    axes: tuple[int, ...]
    keep_dims: bool

    def signature(self) -> Operands:
        return {"data": FLOATS if self.kind == "mean" else NUMBERS}


@dataclass(frozen=True)
class CumSum(Primitive, name="cumsum"):
    operands = {"data": NUMBERS}
    axis: int
    exclusive: bool = False
    reverse: bool = False


@dataclass(frozen=True)
class TopK(Primitive, name="topk"):
    """Gives the sorted values and their int32 indices, ties in any order. Rank is 2 or more."""

    operands = {"data": NUMBERS}
    results = 2
    k: int
    axis: int
    largest: bool


@dataclass(frozen=True)
class Softmax(Primitive, name="softmax"):
    """The data has rank 2 or more."""

    operands = {"data": FLOATS}
    axis: int


@dataclass(frozen=True)
class Attention(Primitive, name="attention"):
    """softmax(queries @ keys.T + mask) @ values, of (batch, heads, tokens, head size).

    Each head of the keys and values serves a run of the queries' heads. With `causal`, a query
    sees no later token, and there is no mask.
    """

    operands = {"queries": FLOATS, "keys": FLOATS, "values": FLOATS, "mask?": FLOATS}
    causal: bool


@dataclass(frozen=True)
class Normalization(Primitive, name="normalization"):
    """(data - mean) / sqrt(variance + epsilon) * scale + bias, with float32 statistics.

    `axes` are the trailing ones. Scale and bias have the data's sizes there, and 1 elsewhere.
    """

    operands = {"data": FLOATS, "scale": FLOATS, "bias": FLOATS}
    axes: tuple[int, ...]
    epsilon: float


@dataclass(frozen=True)
class MatMul(Primitive, name="matmul"):
    """Operands have rank 2 or more. Leading axes broadcast."""

    operands = {"left": FLOATS, "right": FLOATS}
    transpose_left: bool = False
    transpose_right: bool = False


@dataclass(frozen=True)
class Window:
    """How a kernel slides over the two or three axes that follow batch and channel."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pad_before: tuple[int, ...]
    pad_after: tuple[int, ...]


@dataclass(frozen=True)
class Convolution(Primitive, name="convolution"):
    """The kernel is (out, in / groups, ...), and the bias a constant vector."""

    operands = {"data": FLOATS, "kernel": FLOATS, "bias?": FLOATS}
    window: Window
    groups: int


@dataclass(frozen=True)
class Deconvolution(Primitive, name="deconvolution"):
    """The kernel is (in, out / groups, ...). Padding crops the result."""

    operands = Convolution.operands
    window: Window
    groups: int


@dataclass(frozen=True)
class Pool(Primitive, name="pool"):
    """Sizes round down, and dilations are 1.

    An average always counts the padding. Lowering corrects the divisors where it should not.
    """

    operands = {"data": FLOATS}
    kind: Literal["max", "average"]
    size: tuple[int, ...]
    window: Window


@dataclass(frozen=True)
class Resize(Primitive, name="resize"):
    """Resizes the last two or three axes; cubic, the last two. The scale is the ratio of sizes."""

    operands = {"data": FLOATS, "shape": SIZES}
    kind: Literal["nearest", "linear", "cubic"]
    coordinates: Literal["asymmetric", "align_corners", "half_pixel", "pytorch_half_pixel"]
    rounding: Literal["floor", "ceil", "half_up", "half_down"] = "floor"
    cubic_coefficient: float = -0.75
    exclude_outside: bool = False


@dataclass(frozen=True)
class GridSample(Primitive, name="grid_sample"):
    """Data is (n, c, h, w). The grid is (n, out_h, out_w, 2), with x before y."""

    operands = {"data": FLOATS, "grid": FLOATS}
    kind: Literal["nearest", "linear", "cubic"]
    padding: Literal["zeros", "border", "reflection"]
    align_corners: bool


@dataclass(frozen=True)
class Reshape(Primitive, name="reshape"):
    """Every size is spelled out: there is no -1, and 0 means empty."""

    operands = {"data": COMPUTABLE | QUANTIZED, "shape": SIZES}


@dataclass(frozen=True)
class Transpose(Primitive, name="transpose"):
    operands = {"data": COMPUTABLE | QUANTIZED}
    order: tuple[int, ...]


@dataclass(frozen=True)
class Broadcast(Primitive, name="broadcast"):
    operands = {"data": COMPUTABLE, "shape": SIZES}


@dataclass(frozen=True)
class Slice(Primitive, name="slice"):
    """Element i of an axis is data[start + i * step], which is always in bounds."""

    operands = {"data": COMPUTABLE, "start": SIZES, "shape": SIZES}
    steps: tuple[int, ...]


PadMode = Literal["constant", "edge", "reflect", "wrap"]


@dataclass(frozen=True)
class Pad(Primitive, name="pad"):
    """Amounts are not negative. `fill` is a scalar, given in constant mode alone."""

    operands = {"data": COMPUTABLE, "before": SIZES, "after": SIZES, "fill?": COMPUTABLE}
    mode: PadMode


@dataclass(frozen=True)
class Concat(Primitive, name="concat"):
    operands = {"data*": COMPUTABLE}
    axis: int


@dataclass(frozen=True)
class Gather(Primitive, name="gather"):
    """ONNX's Gather, GatherElements and GatherND, with indices in [0, size).

    In mode "nd", `axis` is the number of batch axes.
    """

    operands = {"data": COMPUTABLE, "indices": INTS}
    mode: Literal["axis", "elements", "nd"]
    axis: int


@dataclass(frozen=True)
class Scatter(Primitive, name="scatter"):
    """ONNX's ScatterElements and ScatterND without reduction, with indices in [0, size)."""

    operands = {"data": COMPUTABLE, "indices": INTS, "updates": COMPUTABLE}
    mode: Literal["elements", "nd"]
    axis: int = 0


@dataclass(frozen=True)
class Iota(Primitive, name="iota"):
    """The int64 vector 0, 1, ... of the length in `shape`."""

    operands = {"shape": SIZES}


@dataclass(frozen=True)
class Quantize(Primitive, name="quantize"):
    """Rounds data / scale, halves to even, and saturates. A vector scale runs along `axis`."""

    operands = {"data": FLOATS, "scale": FLOATS}
    to: str
    axis: int = 0


@dataclass(frozen=True)
class Dequantize(Primitive, name="dequantize"):
    """data * scale, in the dtype of the scale. A vector scale runs along `axis`."""

    operands = {"data": QUANTIZED, "scale": FLOATS}
    axis: int = 0


@dataclass(frozen=True)
class DequantizeInt4(Primitive, name="dequantize_int4"):
    """A matrix of signed 4-bit values times their scales, in the dtype of those. Both are weights.

    A byte holds two neighbours of a row, the first in its low half. Blocks of one of the lengths
    `INT4_BLOCKS` along `axis` share a scale.
    """

    operands = {"data": frozenset({"uint8"}), "scale": FLOATS}
    axis: int


@dataclass(frozen=True)
class Loop(Primitive, name="loop"):
    """Runs its one body as often as the first operand says: an int64 scalar that is a size.

    The body reads only weights and its inputs: the number of the step, and the other operands.
    The first `carried` of those
    are replaced by its first results, of the same shapes, and the loop gives their last values.
    Its other results are stacked along a new first axis. With `stops_early`, the first carried
    value is a scalar bool that must hold for a step to run. Rows of steps not run are undefined.
    """

    operands = {"operands*": COMPUTABLE}
    bodies: Bodies
    carried: int
    stops_early: bool = False
