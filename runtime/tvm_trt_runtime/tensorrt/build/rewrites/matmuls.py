"""Matmuls with a constant matrix."""

from typing import NamedTuple

import numpy as np

from ....ir import Node, Tensor
from ....ir import primitives as p
from ....ir.dataflow import kind
from ....ir.patterns import Match, either, op, optional, scalar
from ....ir.rewriter import Editor, PassContext, constant, rewrite
from .attention import unscaled

_HEADS_FIRST = p.Transpose((0, 2, 1, 3))
DENSE = either(
    op("cast", op("matmul", op("cast", "data"), op("cast", "matrix"), name="wide")),
    op("matmul", "data", "matrix"),
)
# As `quantize` writes it: the matrix is (columns, depth), with a scale for each column.
QUANTIZED_DENSE = op(
    p.MatMul(transpose_right=True),
    op("dequantize", op("quantize", "data", name="steps", shared=True), "data_scale", shared=True),
    optional("reshape", op(p.Dequantize(0), "matrix", "matrix_scale")),
)
_PROJECTION = optional("mul", optional("add", DENSE, "bias"), scalar("scale"))
_HEADS = op(_HEADS_FIRST, op("reshape", _PROJECTION, name="split"))
# A weight takes them on with no rounding.
_EXACT_SCALES = (1 / 4, 1 / 8, 1 / 16)
# The fast kernels need rows of whole 16-byte vectors. Few columns do not repay a slice.
_VECTOR, _TILE, _MANY_COLUMNS = 8, 64, 4096


class Dense(NamedTuple):
    """data @ matrix. With `is_wide`, between the casts that make it accumulate in float32."""

    data: Tensor
    matrix: np.ndarray
    is_wide: bool

    def emit(self, editor: Editor[PassContext]) -> Tensor:
        leading = self.data.shape[:-1]
        matrix = self.matrix.reshape(*[1] * (len(leading) - 1), *self.matrix.shape)
        operands = [self.data, constant(matrix)]
        if self.is_wide:
            operands = [editor.cast(each, "float32") for each in operands]
        result = editor.emit(p.MatMul(), operands, [*leading, matrix.shape[-1]])
        return editor.cast(result, self.data.dtype) if self.is_wide else result


def dense_of(editor: Editor[PassContext], found: Match | None) -> Dense | None:
    if not found or {found.tensors[name].dtype for name in ("data", "matrix")} != {"float16"}:
        return None
    (matmul,) = (node.op for node in found.nodes if isinstance(node.op, p.MatMul))
    matrix = None if matmul.transpose_left else editor.value(found.tensors["matrix"])
    if matrix is None or not matrix.size or set(matrix.shape[:-2]) - {1}:
        return None
    matrix = matrix.reshape(matrix.shape[-2:])
    matrix = matrix.T if matmul.transpose_right else matrix
    return Dense(found.tensors["data"], matrix, "wide" in found.tensors)


@rewrite("matmul", dtype="float16")
def align_columns(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """For a vocabulary, such as GPT-2's of 50,257 words."""
    columns = node.outputs[0].shape[-1] if node.outputs[0].shape else 0
    if isinstance(columns, str) or columns < _MANY_COLUMNS or not columns % _VECTOR:
        return None
    if not (dense := dense_of(editor, editor.match(DENSE, node.outputs[0]))):
        return None
    padded = dense._replace(matrix=np.pad(dense.matrix, [(0, 0), (0, -columns % _TILE)]))
    return editor.slice(padded.emit(editor), -1, 0, columns)


@rewrite("quantize", dtype="float32")
def without_quantization(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """Its results are others. `tune` only times it, to tell what quantizing gains."""
    if not (found := editor.match(QUANTIZED_DENSE, node.outputs[0])):
        return None
    steps, scale = (editor.value(found.tensors[name]) for name in ("matrix", "matrix_scale"))
    if steps is None or scale is None or steps.ndim != 2:
        return None
    data = editor.origin(found.tensors["data"], lambda maker: kind(maker) == "cast")
    data = data if data.dtype == "float16" else editor.cast(found.tensors["data"], "float16")
    matrix = (steps.astype(np.float32).T * scale).astype(np.float16)
    return editor.cast(Dense(data, matrix, True).emit(editor), "float32")


class _Heads(NamedTuple):
    """A dense layer, whose result is split into heads and scaled."""

    dense: Dense
    bias: np.ndarray
    number: int
    scale: float

    def fits(self, other: "_Heads") -> bool:
        is_alike = len(self.bias) // self.number == len(other.bias) // other.number
        return is_alike and self.dense.is_wide == other.dense.is_wide

    def survives_scaling(self) -> bool:
        """Small weights would become subnormal, and lose their digits."""
        smallest = float(np.finfo(np.float16).smallest_normal)
        return self.scale == 1 or bool((np.abs(self.dense.matrix) >= smallest / self.scale).any())


@rewrite("matmul", dtype="float16")
def merge_qkv(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """With no bias and no scale, TensorRT merges them itself, and then needs no copy."""
    return _merge_qkv(editor, node, even_if_plain=False)


@rewrite("matmul", dtype="float16")
def merge_plain_qkv(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """For the kernels outside the engine."""
    return _merge_qkv(editor, node, even_if_plain=True)


def _merge_qkv(editor: Editor[PassContext], node: Node, even_if_plain: bool) -> Tensor | None:
    """Queries, keys and values come from one matmul, and one transposition."""
    # No other layout of the merged matmul, nor a transposed weight, was faster.
    if node not in editor.notes:
        if not (first := _heads(editor, node)):
            return None
        found = {each: _heads(editor, each) for each in _ends_of_heads(editor, first.dense.data)}
        group = {each: heads for each, heads in found.items() if heads and heads.fits(first)}
        group = {n: h for n, h in group.items() if n not in editor.notes and h.survives_scaling()}
        is_plain = not any(heads.bias.any() or heads.scale != 1 for heads in group.values())
        if len(group) < 2 or node not in group or (is_plain and not even_if_plain):
            return None
        merged, start = _merged(editor, list(group.values())), 0
        for each, heads in group.items():
            editor.notes[each] = merged, start, heads.number
            start += heads.number
    merged, start, count = editor.notes[node]
    return editor.slice(merged, 1, start, count)


def _merged(editor: Editor[PassContext], group: list[_Heads]) -> Tensor:
    first = group[0]
    matrix = np.concatenate([_times(each.dense.matrix, each.scale) for each in group], 1)
    bias = np.concatenate([_times(each.bias, each.scale) for each in group])
    result = first.dense._replace(matrix=matrix).emit(editor)
    if bias.any():
        result = editor.binary("add", result, bias)
    split = sum(each.number for each in group), len(first.bias) // first.number
    return editor.transpose(editor.reshape(result, [*result.shape[:2], *split]), _HEADS_FIRST.order)


def _times(array: np.ndarray, scale: float) -> np.ndarray:
    return array if scale == 1 else (array.astype(np.float32) * scale).astype(array.dtype)


def _ends_of_heads(editor: Editor[PassContext], data: Tensor) -> list[Node]:
    ends = []
    for start in editor.users[data]:
        node: Node | None = start
        while node and kind(node) in ("cast", "matmul", "add", "mul", "reshape"):
            node = editor.only_user(node.outputs[0])
        if node and node.op == _HEADS_FIRST:
            ends.append(_scaling(editor, node) or node)
    return [end for end in ends if (heads := _heads(editor, end)) and heads.dense.data is data]


def _scaling(editor: Editor[PassContext], transposition: Node) -> Node | None:
    """The node that scales its result by a power of two, which a weight can take on."""
    user = editor.only_user(transposition.outputs[0])
    data, scale = unscaled(editor, user.outputs[0]) if user else (None, 1)
    return user if data is transposition.outputs[0] and scale in _EXACT_SCALES else None


def _heads(editor: Editor[PassContext], last: Node) -> _Heads | None:
    result, scale = unscaled(editor, last.outputs[0])
    if not (found := editor.match(_HEADS, result)) or not (dense := dense_of(editor, found)):
        return None
    *leading, count, depth = found.tensors["split"].shape
    if (_scaling(editor, found.nodes[0]) or found.nodes[0]) is not last:
        return None
    if isinstance(count, str) or isinstance(depth, str):
        return None
    if "scale" in found.tensors:
        early = editor.value(found.tensors["scale"])
        if early is None or early.item() not in _EXACT_SCALES:
            return None
        scale *= early.item()
    bias: np.ndarray | None = np.zeros((1, 1, count * depth), np.float16)
    if "bias" in found.tensors:
        bias = editor.value(found.tensors["bias"])
    is_plain = (*dense.data.shape[:-1], dense.matrix.shape[1]) == (*leading, count * depth)
    if bias is None or not is_plain or bias.shape != (1, 1, count * depth):
        return None
    return _Heads(dense, bias.reshape(-1), count, scale)
