"""Arithmetic, logic, casts and activations."""

import functools
import math

import numpy as np
from tvm.relax import op

from ....lowering import Unsupported
from ...relax_graph import Tensor, formulas
from ..graph import dtype_name
from ..node import Item, Node, converter

_UNARY = {
    "Abs": op.abs,
    "BitwiseNot": op.bitwise_not,
    "Ceil": op.ceil,
    "Floor": op.floor,
    "Log": op.log,
    "Neg": op.negative,
    "Not": op.logical_not,
    "Sqrt": op.sqrt,
}
_BROADCASTING = {
    "Add": op.add,
    "And": op.logical_and,
    "Div": op.divide,
    "Equal": op.equal,
    "Greater": op.greater,
    "GreaterOrEqual": op.greater_equal,
    "Less": op.less,
    "LessOrEqual": op.less_equal,
    "Max": op.maximum,
    "Min": op.minimum,
    "Mul": op.multiply,
    "Or": op.logical_or,
    "Sub": op.subtract,
    "Sum": op.add,
    "Xor": op.logical_xor,
}
# Integer powers up to this one are written as products, which are exact.
_MOST_FACTORS = 8


@converter(*_UNARY)
def unary(node: Node) -> Tensor:
    return node.input(0).apply(_UNARY[node.op])


# softmax.py has the converter of Sub, which starts with this one.
@converter(*_BROADCASTING.keys() - {"Sub"})
def broadcasting(node: Node) -> Tensor:
    apply = functools.partial(node.graph.elementwise, _BROADCASTING[node.op])
    return functools.reduce(apply, node.tensors())


@converter("Mean")
def mean(node: Node) -> Tensor:
    return functools.reduce(Tensor.__add__, node.tensors()) / len(node.inputs)


@converter("Where")
def where(node: Node) -> Tensor:
    return node.input(1).where(node.input(0), node.input(2))


@converter("Pow")
def power(node: Node) -> Tensor:
    base, exponent = node.tensors()
    if base.is_float:
        return _float_power(base, exponent)
    if exponent.is_constant and exponent.rank <= base.rank and exponent.size == 1:
        (count,) = exponent.values("the exponent")
        if count in range(1, _MOST_FACTORS + 1):
            return functools.reduce(Tensor.__mul__, [base] * int(count))
    return (base.cast("float64") ** exponent.cast("float64")).cast(base.dtype)


def _float_power(base: Tensor, exponent: Tensor) -> Tensor:
    """The base's type may round an odd exponent to an even one, which loses the sign."""
    narrow = exponent.cast(base.dtype)
    is_exact = exponent.is_constant and np.array_equal(
        np.asarray(narrow.array, np.float64), np.asarray(exponent.array, np.float64)
    )
    if is_exact or exponent.dtype == base.dtype:
        return base**narrow
    wide = widened(base)
    result = wide ** exponent.cast(wide.dtype)
    if not exponent.is_float:
        result = (-abs(result)).where((wide < 0) & (exponent % 2 > 0), result)
    return result.cast(base.dtype)


@converter("Mod")
def modulo(node: Node) -> Tensor:
    left, right = node.tensors()
    if not node.attrs["fmod"] and not left.is_float:
        return left % right
    rest = node.graph.elementwise(op.mod, left, right)
    if node.attrs["fmod"]:
        return rest
    # TVM's floor_mod of floats goes through the quotient, which loses digits and infinities.
    return (rest + right).where(((rest < 0) & (right > 0)) | ((rest > 0) & (right < 0)), rest)


@converter("BitShift")
def bit_shift(node: Node) -> Tensor:
    return formulas.shifted(node.input(0), node.input(1), node.attrs["direction"] == "LEFT")


@converter("Cast", "CastLike")
def cast(node: Node) -> Tensor:
    data = node.input(0)
    dtype = dtype_name(node.attrs["to"]) if node.op == "Cast" else node.input(1).dtype
    return data.cast(dtype)


@converter("Identity")
def identity(node: Node) -> Item:
    return node.inputs[0]


@converter("Dropout")
def dropout(node: Node) -> tuple[Tensor, Tensor]:
    data, training = node.input(0), node.values(2, "training_mode")
    if training and training[0] and node.values(1, "ratio") != [0]:
        raise Unsupported("it is in training mode, where its result is random")
    # Before opset 12 ONNX does not define the mask, and onnxruntime gives zeros.
    dtype = data.dtype if node.opset < 10 else "bool"
    return data, node.graph.full(data.shape, node.opset >= 12, dtype)


@converter("Clip")
def clip(node: Node) -> Tensor:
    data, low, high = node.input(0), node.optional(1, "min"), node.optional(2, "max")
    if low and high and low.is_constant and high.is_constant and data.dtype == "float32":
        limits = low.values("min")[0], high.values("max")[0]
        if limits[0] <= limits[1] and data.array is None:
            return data.apply(op.clip, *limits)
    data = data.maximum(low.reshape([]).cast(data.dtype)) if low else data
    return data.minimum(high.reshape([]).cast(data.dtype)) if high else data


@converter("IsInf")
def is_infinite(node: Node) -> Tensor:
    data, attrs = node.input(0), node.attrs
    if attrs["detect_positive"] and attrs["detect_negative"]:
        return data.apply(op.isinf)
    if attrs["detect_positive"] or attrs["detect_negative"]:
        return data.equals(math.inf if attrs["detect_positive"] else -math.inf)
    return node.graph.full(data.shape, False, "bool")


@converter("Elu", "Selu", "Celu")
def exponential_linear(node: Node) -> Tensor:
    data, alpha = node.input(0), float(node.attrs["alpha"])
    exponent = data / alpha if node.op == "Celu" else data
    result = data.where(data > 0, (exponent.apply(op.exp) - 1) * alpha)
    return result * float(node.attrs["gamma"]) if node.op == "Selu" else result


@converter("PRelu")
def parametric_relu(node: Node) -> Tensor:
    data, slope = node.tensors()
    axes = [axis for axis, size in enumerate(slope.shape, data.rank - slope.rank) if size != 1]
    if data.is_float and len(axes) == 1:
        return data.apply(op.nn.prelu, slope.flatten(), axes[0])
    return (data * slope).where(data < 0, data)


@converter("ThresholdedRelu")
def thresholded_relu(node: Node) -> Tensor:
    data = node.input(0)
    return data.where(data > node.attrs["alpha"], 0)


@converter("Shrink")
def shrink(node: Node) -> Tensor:
    data, bias, limit = node.input(0), float(node.attrs["bias"]), float(node.attrs["lambd"])
    real = data if data.is_float else data.cast("float32")
    return (real - bias).where(real > limit, (real + bias).where(real < -limit, 0)).cast(data.dtype)


@converter("Log1p", "Expm1")
def precise_near_zero(node: Node) -> Tensor:
    data = node.input(0)
    function = formulas.log1p if node.op == "Log1p" else formulas.expm1
    return function(widened(data), terms=4).cast(data.dtype)


def widened(data: Tensor) -> Tensor:
    """In float32 at least."""
    return data if data.dtype == "float64" else data.cast("float32")
