"""Walks the graphs and functions of an ONNX model, at any depth."""

from collections.abc import Iterable, Iterator
from typing import Any

import onnx


def domain_of(item: Any) -> str:
    """The standard domain has two names."""
    return "" if item.domain == "ai.onnx" else str(item.domain)


def function_key(item: Any, name: str) -> tuple[str, str, str]:
    """What a function and the nodes that call it have in common."""
    return domain_of(item), name, item.overload


def graphs_in(attributes: Iterable[onnx.AttributeProto]) -> Iterator[onnx.GraphProto]:
    for attribute in attributes:
        yield from attribute.graphs
        if attribute.HasField("g"):
            yield attribute.g


def _attributes(body: Any) -> Iterator[onnx.AttributeProto]:
    yield from getattr(body, "attribute_proto", ())
    for node in body.node:
        yield from node.attribute


def all_bodies(model: onnx.ModelProto) -> Iterator[Any]:
    """Every graph and function."""
    pending: list[Any] = [model.graph, *model.functions]
    while pending:
        yield (body := pending.pop())
        pending += graphs_in(_attributes(body))


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """These nodes, and those of the graphs in their attributes."""
    for node in nodes:
        yield node
        for graph in graphs_in(node.attribute):
            yield from all_nodes(graph.node)


def stored_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """The initializers and the tensors in attributes, at any depth."""
    for body in all_bodies(model):
        tensors = list(getattr(body, "initializer", ()))
        sparse = list(getattr(body, "sparse_initializer", ()))
        for attribute in _attributes(body):
            tensors += [*attribute.tensors, *[attribute.t] * attribute.HasField("t")]
            sparse += attribute.sparse_tensors
            sparse += [attribute.sparse_tensor] * attribute.HasField("sparse_tensor")
        yield from tensors
        yield from (part for each in sparse for part in (each.values, each.indices))
