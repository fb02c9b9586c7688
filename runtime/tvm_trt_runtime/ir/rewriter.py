"""The passes of both stages, compile time and engine build, and the editor that they write with."""

import functools
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from .. import config
from . import dtypes
from . import primitives as p
from .dataflow import Dataflow, kind
from .graph import Dim, Node, Subgraph, Tensor, Weight
from .patterns import Match, Pattern, match
from .printer import to_text
from .verify import verify

_log = logging.getLogger("tvm_trt.passes")


@dataclass
class PassContext:
    """What the passes of one run share. Those of a refittable engine keep its named weights."""

    refittable: bool = False


Context = TypeVar("Context", bound=PassContext)


class Rewritten(NamedTuple):
    subgraph: Subgraph
    # For each node, the one that it stands for in the subgraph that the passes were given.
    origins: dict[Node, Node]


# It returns None if it has nothing to change.
Pass = Callable[[Subgraph, Context], Rewritten | None]


def run_passes(passes: Sequence[Pass[Context]], subgraph: Subgraph, context: Context) -> Rewritten:
    origins = {node: node for node in subgraph.nodes}
    for each in passes:
        if rewritten := each(subgraph, context):
            subgraph = rewritten.subgraph
            origins = {node: origins[origin] for node, origin in rewritten.origins.items()}
            if _log.isEnabledFor(logging.DEBUG):
                _log.debug("After %s:\n%s", each.__name__, to_text(subgraph))
            if config.switch("TVM_TRT_VERIFY_PASSES"):
                verify(subgraph, f"after {each.__name__}")
    return Rewritten(subgraph, origins)


def with_bodies(
    subgraph: Subgraph, change: Callable[[Node, Subgraph], Subgraph]
) -> Rewritten | None:
    """With other bodies, of the same types, in its loops. No pass looks into them."""

    def changed(node: Node) -> Node:
        if not isinstance(node.op, p.Loop):
            return node
        bodies = tuple(change(node, body) for body in node.op.bodies)
        return replace(node, op=replace(node.op, bodies=bodies))

    if not subgraph.bodies():
        return None
    origins = {changed(node): node for node in subgraph.nodes}
    return Rewritten(replace(subgraph, nodes=tuple(origins)), origins)


def rewrite(
    *needed: str, dtype: str | None = None
) -> Callable[[Callable[["Editor[Context]", Node], Tensor | None]], Pass[Context]]:
    """Makes a pass of a rule, which sees each node in turn, or each with a result of `dtype`.

    The rule gives the tensor that is to stand for the node's result, or None to leave the node.
    It is skipped for a subgraph that has no node of any `needed` kind.
    """

    def decorate(rule: Callable[[Editor[Context], Node], Tensor | None]) -> Pass[Context]:
        @functools.wraps(rule)
        def run(subgraph: Subgraph, context: Context) -> Rewritten | None:
            if not any(kind(node) in needed for node in subgraph.nodes):
                return None
            editor, is_changed = Editor(subgraph, context), False
            for node in subgraph.nodes:
                editor.start(node)
                result = rule(editor, node) if dtype in (None, node.outputs[0].dtype) else None
                is_changed |= editor.conclude(result)
            return editor.finish() if is_changed else None

        return run

    return decorate


class Editor(Dataflow, Generic[Context]):
    """Answers questions about the old subgraph, and collects the nodes of the new one."""

    def __init__(self, subgraph: Subgraph, context: Context) -> None:
        super().__init__(subgraph)
        self.context = context
        # For a rule to leave itself a note for a later node.
        self.notes: dict[Any, Any] = {}
        self._written: list[tuple[Node, Node]] = []
        self._aliases: dict[Tensor, Tensor] = {}

    def start(self, node: Node) -> None:
        """What is emitted from now on stands for `node`."""
        self._node, self._first, self._sources = node, len(self._written), node.sources

    def conclude(self, result: Tensor | None) -> bool:
        """Let `result` stand for that of the node, or else keep the node. Tells which it was."""
        node, last = self._node, self._written[-1][0] if self._written[self._first :] else None
        if last and last.outputs == (result,):
            last.outputs = node.outputs
            return True
        if result and node.outputs[0] not in self.outputs:
            self._aliases[node.outputs[0]] = self._aliases.get(result, result)
            return True
        del self._written[self._first :]
        self.add(node.op, node.inputs, node.outputs)
        return False

    def finish(self, outputs: Sequence[Tensor] | None = None) -> Rewritten:
        old, origins = self.subgraph, dict(self._written)
        results = old.outputs if outputs is None else tuple(outputs)
        new = pruned(Subgraph(old.inputs, tuple(origins), results, old.bounds))
        return Rewritten(new, {node: origins[node] for node in new.nodes})

    def match(self, pattern: Pattern, tensor: Tensor) -> Match | None:
        return match(self, pattern, tensor)

    def value(self, tensor: Tensor) -> np.ndarray | None:
        """That of a weight that will not be refitted, or of a view of one."""
        weight = self.stored(tensor)
        return weight.data if weight and not (self.context.refittable and weight.source) else None

    def absorb(self, nodes: Sequence[Node]) -> None:
        """What is emitted for this node stands for these too."""
        names = (name for node in self.in_order(nodes) for name in node.sources)
        self._sources = tuple(dict.fromkeys(names))

    def in_order(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=self._places.__getitem__)

    @functools.cached_property
    def _places(self) -> dict[Node, int]:
        return {node: place for place, node in enumerate(self.subgraph.nodes)}

    def add(self, op: p.Primitive, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        operands = tuple(self._aliases.get(each, each) for each in inputs)
        self._written.append((Node(op, operands, tuple(outputs), self._sources), self._node))

    def emit(
        self,
        op: p.Primitive,
        inputs: Sequence[Tensor],
        shape: Sequence[Dim] | None = None,
        dtype: str = "",
    ) -> Tensor:
        """By default the result has the shape and the dtype of the first operand."""
        like = inputs[0]
        result = Tensor(dtype or like.dtype, like.shape if shape is None else tuple(shape))
        self.add(op, inputs, [result])
        return result

    def with_operands(self, node: Node, operands: Sequence[Tensor]) -> Tensor:
        return self.emit(node.op, operands, node.outputs[0].shape, node.outputs[0].dtype)

    def cast(self, tensor: Tensor, dtype: str) -> Tensor:
        result = self.emit(p.Cast(dtype), [tensor], dtype=dtype)
        result.name = tensor.name
        return result

    def binary(self, function: p.BinaryKind, tensor: Tensor, operand: Any) -> Tensor:
        """`operand` is a tensor, a number, or a vector along the last axis."""
        if not isinstance(operand, Tensor):
            data = np.asarray(operand, dtypes.to_numpy(tensor.dtype))
            operand = constant(data.reshape([*[1] * len(tensor.shape), -1][1:]))
        return self.emit(p.Binary(function), [tensor, operand])

    def transpose(self, tensor: Tensor, order: Sequence[int]) -> Tensor:
        return self.emit(p.Transpose(tuple(order)), [tensor], [tensor.shape[i] for i in order])

    def reshape(self, tensor: Tensor, shape: Sequence[Dim]) -> Tensor:
        return self.emit(p.Reshape(), [tensor, self.sizes(shape, tensor)], shape)

    def slice(self, tensor: Tensor, axis: int, start: int, count: int) -> Tensor:
        shape, starts = list(tensor.shape), np.zeros(len(tensor.shape), np.int64)
        shape[axis], starts[axis] = count, start
        operands = [tensor, constant(starts), self.sizes(shape, tensor)]
        return self.emit(p.Slice((1,) * len(shape)), operands, shape)

    def pad(self, tensor: Tensor, axis: int, after: int, before: int = 0) -> Tensor:
        """With zeros."""
        shape, amounts = list(tensor.shape), np.zeros((2, len(tensor.shape)), np.int64)
        shape[axis], amounts[:, axis] = (
            derived_size(shape[axis], plus=before + after),
            (before, after),
        )
        operands = map(constant, (*amounts, np.zeros((), dtypes.to_numpy(tensor.dtype))))
        return self.emit(p.Pad("constant"), [tensor, *operands], shape)

    def shape_of(self, tensor: Tensor) -> Tensor:
        return self.emit(p.Shape(), [tensor], [len(tensor.shape)], "int64")

    def sizes(self, shape: Sequence[Dim], holder: Tensor) -> Tensor:
        """The vector of `shape`. `holder` has each of its dynamic sizes."""
        if all(isinstance(size, int) for size in shape):
            return constant(np.array(shape, np.int64))
        held = self.shape_of(holder)
        parts = [
            constant(np.array([size], np.int64))
            if isinstance(size, int)
            else self.slice(held, 0, holder.shape.index(size), 1)
            for size in shape
        ]
        return self.emit(p.Concat(0), parts, [len(shape)]) if parts[1:] else parts[0]


def pruned(subgraph: Subgraph) -> Subgraph:
    """Without the nodes that no output needs."""
    needed, nodes = set(subgraph.outputs), []
    for node in reversed(subgraph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    return Subgraph(subgraph.inputs, tuple(nodes[::-1]), subgraph.outputs, subgraph.bounds)


def derived_size(size: Dim, times: int = 1, plus: int = 0) -> Dim:
    if isinstance(size, int):
        return size * times + plus
    return size if (times, plus) == (1, 0) else f"({size})*{times}+{plus}"


def constant(data: np.ndarray, parent: Weight | None = None, *transforms: str) -> Tensor:
    """A weight. One made from `parent` keeps that one's name and history."""
    source, history = (parent.source, parent.transforms) if parent else (None, ())
    data = np.asarray(data)
    return Tensor(data.dtype.name, data.shape, Weight(data, source, (*history, *transforms)))
