"""What a form outside the engine puts in a subgraph, and how its operands lie in memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...ir import Node, Tensor
from ...ir import primitives as p
from ...ir.dataflow import Dataflow, is_view

# Of 16-bit elements. The libraries' fast kernels read 16 bytes at a time.
VECTOR = 8


class Launcher(NamedTuple):
    """`launch` takes the addresses of the operands, the result and the workspace, and a stream."""

    workspace_bytes: int
    launch: Callable[[Sequence[int], int], None]


@dataclass(frozen=True)
class Kernel(p.Primitive, name="kernel", stored=False):
    """Its fields say all about its tensors, so equal layers share a launcher."""

    # Whether it lets the next kernel start only once all before it have ended.
    takes_turns = False

    def launcher(self) -> Launcher:
        """For the current device, and one thread at a time. It raises `BuildError`."""
        raise NotImplementedError


@dataclass(frozen=True)
class View:
    """Elements of a compact tensor. Offset and strides count elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def of(cls, part: np.ndarray, whole: np.ndarray) -> "View":
        return cls(part.shape, part.strides, part.ctypes.data - whole.ctypes.data)

    @classmethod
    def compact(cls, shape: Sequence[int], order: Sequence[int] | None = None) -> "View":
        """Of a tensor that is stored with its axes in this order."""
        order = range(len(shape)) if order is None else order
        stored = np.empty([shape[axis] for axis in order], np.uint8)
        return cls.of(stored.transpose(np.argsort(order)), stored)


def viewed(
    flow: Dataflow, tensor: Tensor, fits: Callable[[np.ndarray], bool]
) -> tuple[Tensor, View]:
    """The earliest tensor in which a kernel can read `tensor`, so that no engine has to copy it."""
    found = source = tensor
    view = View.compact(static_shape(tensor))
    steps: list[Node] = []
    while (node := flow.makers.get(source)) and (is_view(node) or is_plain_slice(node)):
        source, steps = node.inputs[0], [node, *steps]
        part = whole = np.empty(static_shape(source), np.uint8)
        for step in steps:
            part = _applied(step, part)
        if (
            np.may_share_memory(part, whole)
            and fits(part)
            and not View.of(part, whole).offset % VECTOR
        ):
            found, view = source, View.of(part, whole)
    return found, view


def with_same_bytes(flow: Dataflow, tensor: Tensor) -> Tensor:
    """The earliest one that `tensor` is a view of. Transpositions on the way may cancel."""
    source, _ = viewed(flow, tensor, lambda part: part.flags.c_contiguous)
    return source if math.prod(static_shape(source)) == math.prod(static_shape(tensor)) else tensor


def has_whole_vectors(part: np.ndarray) -> bool:
    return part.strides[-1] == 1 and not any(stride % VECTOR for stride in part.strides[:-1])


def static_shape(tensor: Tensor) -> tuple[int, ...]:
    return tuple(map(int, tensor.shape))


def is_plain_slice(node: Node) -> bool:
    return (
        isinstance(node.op, p.Slice) and set(node.op.steps) == {1} and bool(node.inputs[1].weight)
    )


def _applied(node: Node, array: np.ndarray) -> np.ndarray:
    shape = static_shape(node.outputs[0])
    if isinstance(node.op, p.Transpose):
        return array.transpose(node.op.order)
    if isinstance(node.op, p.Slice) and (starts := node.inputs[1].weight):
        spans = zip(starts.data, shape, strict=True)
        return array[tuple(slice(start, start + count) for start, count in spans)]
    return array.reshape(shape)
