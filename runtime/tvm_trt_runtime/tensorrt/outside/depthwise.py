"""Depthwise convolutions, with bias and activation, in a kernel that is compiled for each shape."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ...cuda import driver, nvrtc
from ...ir import Node, Tensor
from ...ir import primitives as p
from ...ir.dataflow import CHANNELS_FIRST, CHANNELS_LAST, kind
from ...ir.rewriter import Editor, PassContext, constant, rewrite
from .kernel import Kernel, Launcher, static_shape
from .sources import compiled

_THREADS = 128
# Beyond these the unrolled code outgrows the registers, and places need more than 32 bits.
_MOST_TAPS, _MOST_PIXELS, _LARGEST = 81, 14, 1 << 30
# Enough to keep a large GPU busy.
_MANY_THREADS = 1 << 16
_FORMULAS = {
    "cast": "{0}",
    "add": "{0} + {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "relu": "{0} < 0 ? 0 : {0}",
    "leaky_relu": "{0} < 0 ? {0} * {alpha} : {0}",
    "clip": "clipped({0}, {alpha}, {beta})",
    "hard_sigmoid": "clipped({0} * {alpha} + {beta}, 0, 1)",
    "sigmoid": "__fdividef(1, 1 + __expf(-{0}))",
    "gelu_erf": "{0} * (0.5f + 0.5f * erff({0} * 0.70710678f))",
}


@dataclass(frozen=True)
class Depthwise(Kernel, name="depthwise", stored=False):
    """The shapes have their channels last. `activation` is C++ that returns a function of `x0`."""

    data: tuple[int, ...]
    result: tuple[int, ...]
    taps: tuple[int, ...]
    window: p.Window
    activation: str

    def launcher(self) -> Launcher:
        gpu = driver.device(driver.current_device_index())
        grid = nvrtc.Grid(-(-self._threads(self.tile()) // _THREADS), _THREADS)
        launch = nvrtc.loaded(gpu, self.cubin(gpu.architecture), "convolve", grid)
        return Launcher(0, lambda addresses, stream: launch(addresses[:-1], stream))

    def cubin(self, architecture: str) -> bytes:
        tile, window = self.tile(), self.window
        pairs = {"DATA": self.data[1:3], "RESULT": self.result[1:3], "TAPS": self.taps}
        pairs |= {"STRIDE": window.strides, "DILATION": window.dilations, "PAD": window.pad_before}
        pairs |= {"TILE": tile, "TILES": self._tiles(tile)}
        macros = {f"{name}_{'YX'[axis]}": pairs[name][axis] for name in pairs for axis in (0, 1)}
        macros |= {"IMAGES": self.data[0], "PAIRS": self.data[3] // 2, "THREADS": _THREADS}
        return compiled("depthwise", {**macros, "ACTIVATION": self.activation}, architecture)

    def tile(self) -> tuple[int, ...]:
        """Large tiles share reads, but give fewer threads and reach further past the edges."""

        def cost(tile: tuple[int, ...]) -> int:
            spans = zip(tile, self.window.strides, self.taps, self.window.dilations, strict=True)
            reads = math.prod(min((n - 1) * s + (k - 1) * d + 1, n * k) for n, s, k, d in spans)
            taps = math.prod(self.taps)
            steps = 4 * (reads + taps) + 2 * math.prod(tile) * (taps + 4)
            return steps * max(self._threads(tile), _MANY_THREADS)

        # Of equal ones the tallest comes first, which was the fastest.
        tiles = itertools.product(range(_MOST_PIXELS, 0, -1), repeat=2)
        return min((each for each in tiles if math.prod(each) <= _MOST_PIXELS), key=cost)

    def _tiles(self, tile: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(-(-size // step) for size, step in zip(self.result[1:3], tile, strict=True))

    def _threads(self, tile: tuple[int, ...]) -> int:
        return self.result[0] * math.prod(self._tiles(tile)) * self.result[3] // 2


@rewrite("convolution", dtype="float16")
def depthwise_convolution(editor: Editor[PassContext], node: Node) -> Tensor | None:
    if (rows := _weights(editor, node)) is not None:
        last, activation = _activation(editor, node)
        editor.notes[last] = node, rows, activation
    if node not in editor.notes:
        return None
    convolution, rows, activation = editor.notes[node]
    data, filters, *_ = convolution.inputs
    data = editor.transpose(data, CHANNELS_LAST)
    shape = tuple(static_shape(node.outputs[0])[axis] for axis in CHANNELS_LAST)
    taps, window = filters.shape[2:], convolution.op.window
    kernel = Depthwise(static_shape(data), shape, taps, window, activation)
    return editor.transpose(editor.emit(kernel, [data, constant(rows)], shape), CHANNELS_FIRST)


def _weights(editor: Editor[PassContext], node: Node) -> np.ndarray | None:
    """As the kernel reads them, if the node is a convolution that it can compute."""
    if not isinstance(node.op, p.Convolution) or node.op.groups % 2:
        return None
    for shape in map(static_shape, (node.inputs[0], node.outputs[0])):
        if len(shape) != 4 or shape[1] != node.op.groups or not 0 < math.prod(shape) <= _LARGEST:
            return None
    filters, *biases = map(editor.value, node.inputs[1:])
    bias = biases[0] if biases else np.zeros(node.op.groups)
    if filters is None or bias is None or filters[0].size > _MOST_TAPS:
        return None
    return np.vstack([filters.reshape(len(filters), -1).T, bias], dtype=np.float32)


def _activation(editor: Editor[PassContext], convolution: Node) -> tuple[Node, str]:
    """The most nodes after it that give one result from its alone: the last, and all as C++."""
    names, statements, taken = {convolution.outputs[0]: "x0"}, "", set()
    found = convolution, "return x0;"
    for node in editor.in_order(editor.epilogue(convolution.outputs[0])):
        operands = [names.get(each) or _literal(editor.value(each)) for each in node.inputs]
        result = node.outputs[0]
        limits = {name: _literal(getattr(node.op, name, 0)) for name in ("alpha", "beta")}
        if kind(node) not in _FORMULAS or result.dtype not in ("float16", "float32"):
            continue
        if not all((*operands, *limits.values())):
            continue
        taken.add(node)
        is_last = all(
            each not in editor.outputs and taken >= {*editor.users[each]} for each in names
        )
        names[result] = f"x{len(names)}"
        statements += (
            f"float {names[result]} = {_FORMULAS[kind(node)].format(*operands, **limits)};"
        )
        if is_last and result.dtype == "float16":
            found = node, f"{statements}return {names[result]};"
    return found


def _literal(value: np.ndarray | float | None) -> str | None:
    if value is None or np.size(value) != 1 or not np.isfinite(number := np.float32(value).item()):
        return None
    return f"({number:.9e}f)"
