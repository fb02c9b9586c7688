"""What the nodes of a float32 model computed on samples, in memory that does not grow with them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np

from tvm_trt_runtime.ir import Node, Tensor
from tvm_trt_runtime.ir import primitives as p
from tvm_trt_runtime.ir.dtypes import FLOATS

from ...options import Options
from .limits import peak

_KEPT_VALUES = 2**20


def node_key(node: Node) -> Hashable:
    """Names a node however the model is cut and typed. Nodes that share a key share statistics."""
    shapes = tuple(
        tuple(size if isinstance(size, int) else None for size in tensor.shape)
        for tensor in (*node.inputs, *node.outputs)
    )
    return node.sources, node.op, shapes


class Rows:
    """The rows that a matmul multiplied: each column's peak, and a uniform draw of the rows."""

    def __init__(self, width: int) -> None:
        self.peaks = np.zeros(width, np.float32)
        self.drawn = np.empty((0, width), np.float32)
        self._lots = np.empty(0)
        self._random = np.random.default_rng(0)

    def add(self, rows: np.ndarray) -> None:
        self.peaks = np.maximum(self.peaks, np.abs(rows).max(axis=0, initial=0))
        lots = np.concatenate([self._lots, self._random.random(len(rows))])
        chosen = np.argsort(lots)[: max(_KEPT_VALUES // len(self.peaks), 1)]
        self.drawn, self._lots = np.concatenate([self.drawn, rows])[chosen], lots[chosen]


class Statistics:
    """With `draw_rows` it also keeps what calibration needs."""

    def __init__(self, draw_rows: bool = False) -> None:
        self._draw_rows = draw_rows
        self._peaks: dict[Hashable, list[float]] = {}
        self._rows: dict[Hashable, Rows] = {}

    def peaks(self, node: Node) -> list[float]:
        """The largest magnitude of each operand and result. Empty if the node never ran."""
        return self._peaks.get(node_key(node), []) if self._peaks else []

    def rows(self, node: Node) -> Rows | None:
        return self._rows.get(node_key(node))

    def record(self, node: Node, values: Mapping[Tensor, np.ndarray], is_dense: bool) -> None:
        """`is_dense` says that the node multiplies its left operand by a constant."""
        key = node_key(node)
        peaks = [
            peak(values[tensor]) if tensor.dtype in FLOATS and not tensor.weight else 0.0
            for tensor in (*node.inputs, *node.outputs)
        ]
        self._peaks[key] = list(map(max, peaks, self._peaks.get(key, peaks)))
        if self._draw_rows and is_dense:
            assert isinstance(node.op, p.MatMul)
            left = np.asarray(values[node.inputs[0]], np.float32)
            width = left.shape[-1]
            self._rows.setdefault(key, Rows(width)).add(left.reshape(-1, width))


@dataclass(frozen=True, kw_only=True)
class ObservedOptions(Options):
    """Options whose samples have been run. This is how statistics pass through a front end."""

    statistics: Statistics = field(compare=False, repr=False)
