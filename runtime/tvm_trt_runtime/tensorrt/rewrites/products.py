"""Products with a constant matrix."""

from typing import NamedTuple

import numpy as np

from ...subgraph import Node, Tensor
from ...subgraph import primitives as p
from ...subgraph.dataflow import kind
from ...subgraph.rewriting import constant
from .attention import unscaled
from .editor import Editor

_HEADS_FIRST = p.Transpose((0, 2, 1, 3))
# The fast kernels need rows of whole 16-byte vectors. Few columns do not repay a slice.
_VECTOR, _TILE, _MANY_COLUMNS = 8, 64, 4096


class Dense(NamedTuple):
    """data @ matrix. With `is_wide`, between the casts that make it accumulate in float32."""

    data: Tensor
    matrix: np.ndarray
    is_wide: bool

    def emit(self, editor: Editor) -> Tensor:
        leading = self.data.shape[:-1]
        matrix = self.matrix.reshape(*[1] * (len(leading) - 1), *self.matrix.shape)
        operands = [self.data, constant(matrix)]
        if self.is_wide:
            operands = [editor.cast(each, "float32") for each in operands]
        result = editor.emit(p.MatMul(), operands, [*leading, matrix.shape[-1]])
        return editor.cast(result, self.data.dtype) if self.is_wide else result


def _dense(editor: Editor, last: Node) -> Dense | None:
    is_wide = kind(last) == "cast"
    product = editor.maker(last.inputs[0], "matmul") if is_wide else last
    if not (product and isinstance(product.op, p.MatMul)) or product.op.transpose_left:
        return None
    operands = list(product.inputs)
    if is_wide:
        casts = [editor.maker(each, "cast") for each in operands]
        operands = [each.inputs[0] for each in casts if each]
    if [each.dtype for each in operands] != ["float16"] * 2:
        return None
    matrix = editor.value(operands[1])
    if matrix is None or not matrix.size or set(matrix.shape[:-2]) - {1}:
        return None
    matrix = matrix.reshape(matrix.shape[-2:])
    return Dense(operands[0], matrix.T if product.op.transpose_right else matrix, is_wide)


def align_columns(editor: Editor, node: Node) -> Tensor | None:
    """For a vocabulary, such as GPT-2's of 50,257 words."""
    columns = node.outputs[0].shape[-1] if node.outputs[0].shape else 0
    if isinstance(columns, str) or columns < _MANY_COLUMNS or not columns % _VECTOR:
        return None
    if not (dense := _dense(editor, node)):
        return None
    padded = dense._replace(matrix=np.pad(dense.matrix, [(0, 0), (0, -columns % _TILE)]))
    return editor.slice(padded.emit(editor), -1, 0, columns)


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


def merge_heads(editor: Editor, node: Node) -> Tensor | None:
    """Queries, keys and values come from one product, and one transposition."""
    if node not in editor.notes:
        if not (first := _heads(editor, node)):
            return None
        found = {each: _heads(editor, each) for each in _ends_of_heads(editor, first.dense.data)}
        group = {each: heads for each, heads in found.items() if heads and heads.fits(first)}
        group = {n: h for n, h in group.items() if n not in editor.notes and h.survives_scaling()}
        if len(group) < 2 or node not in group:
            return None
        merged, start = _merged(editor, list(group.values())), 0
        for each, heads in group.items():
            editor.notes[each] = merged, start, heads.number
            start += heads.number
    merged, start, count = editor.notes[node]
    return editor.slice(merged, 1, start, count)


def _merged(editor: Editor, group: list[_Heads]) -> Tensor:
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


def _ends_of_heads(editor: Editor, data: Tensor) -> list[Node]:
    ends = []
    for start in editor.flow.users[data]:
        node: Node | None = start
        while node and kind(node) in ("cast", "matmul", "add", "reshape"):
            node = editor.user(node.outputs[0])
        if node and node.op == _HEADS_FIRST:
            ends.append(_scaling(editor, node) or node)
    return [end for end in ends if (heads := _heads(editor, end)) and heads.dense.data is data]


def _scaling(editor: Editor, transposition: Node) -> Node | None:
    """The node that scales its result by a power of two, which a weight can take on."""
    user = editor.user(transposition.outputs[0])
    data, scale = unscaled(editor, user.outputs[0]) if user else (None, 1)
    return user if data is transposition.outputs[0] and scale in (1 / 4, 1 / 8, 1 / 16) else None


def _heads(editor: Editor, last: Node) -> _Heads | None:
    result, scale = unscaled(editor, last.outputs[0])
    turning = editor.flow.makers.get(result)
    if not (
        turning and turning.op == _HEADS_FIRST and (_scaling(editor, turning) or turning) is last
    ):
        return None
    if not (splitting := editor.maker(turning.inputs[0], "reshape")):
        return None
    result, (*leading, count, depth) = splitting.inputs[0], splitting.outputs[0].shape
    if isinstance(count, str) or isinstance(depth, str):
        return None
    bias: np.ndarray | None = np.zeros((1, 1, count * depth), np.float16)
    if adding := editor.maker(result, "add"):
        result, bias = adding.inputs[0], editor.value(adding.inputs[1])
    maker = editor.maker(result, "cast", "matmul")
    if bias is None or not maker or not (dense := _dense(editor, maker)):
        return None
    is_plain = result.shape == (*leading, count * depth) and bias.shape == (1, 1, count * depth)
    return _Heads(dense, bias.reshape(-1), count, scale) if is_plain else None
