"""The inputs and outputs of a program, under the user's names."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from torch.export.graph_signature import OutputKind

from tvm_trt_runtime.errors import ModelError

from ..relax_graph import Graph, Tensor
from .site import dtype_name
from .symbols import Symbols, expression_of


def declare_inputs(program: Any, graph: Graph, symbols: Symbols) -> dict[str, Tensor]:
    """A variable for each tensor input. PyTorch has folded the other arguments into the graph."""
    examples = {
        node.name: node.meta.get("val")
        for node in program.graph.find_nodes(op="placeholder")
        if node.name in program.graph_signature.user_inputs
    }
    for name, example in examples.items():
        if isinstance(example, torch.SymInt | torch.SymFloat | torch.SymBool):
            raise ModelError(f"input {name!r} is a dynamic number: pass it as a tensor")
    tensors = {name: each for name, each in examples.items() if isinstance(each, torch.Tensor)}
    axes = [
        (size, f"{name}[{axis}]")
        for name, example in tensors.items()
        for axis, size in enumerate(example.shape)
    ]
    # Plain symbols go first, so that other sizes can be written in terms of them.
    for size, default in sorted(axes, key=lambda each: not expression_of(each[0]).is_Symbol):
        if not symbols.knows(expression_of(size)):
            symbols.declare(expression_of(size), _dim_name(size) or default)
    return {
        name: graph.parameter(name, symbols.shape(each), dtype_name(each.dtype))
        for name, each in tensors.items()
    }


def _dim_name(size: Any) -> str | None:
    """The name of the user's `Dim`. A saved program does not keep it."""
    environment = size.node.shape_env
    names = getattr(environment, "source_name_to_debug_name", {})
    for symbol, sources in getattr(environment, "var_to_sources", {}).items():
        if environment.replace(symbol) == size.node.expr:
            for source in sources:
                if source.name in names:
                    return str(names[source.name])
    return None


def refuse_state(program: Any) -> None:
    changed = [
        spec.target
        for spec in program.graph_signature.output_specs
        if spec.kind.name in ("BUFFER_MUTATION", "PARAMETER_MUTATION")
    ]
    if changed:
        raise ModelError(
            f"the program changes {', '.join(map(repr, changed[:3]))}"
            f"{' and more' if changed[3:] else ''}, and a compiled library keeps no state. Call "
            "eval() on the model before exporting it, or make the state an input and an output"
        )


def named_outputs(program: Any) -> dict[str, Any]:
    """The nodes or numbers that the model returns. Its keys and fields give them their names."""
    pairs = zip(
        program.graph_signature.output_specs, program.graph.output_node().args[0], strict=True
    )
    results = [result for spec, result in pairs if spec.kind is OutputKind.USER_OUTPUT]
    paths = zip(_paths(program.call_spec.out_spec), results, strict=True)
    named: dict[str, Any] = {}
    for path, result in paths:
        if result is not None:
            has_key = any(isinstance(key, str) for key in path)
            name = ".".join(map(str, path)) if has_key else f"output{len(named)}"
            while name in named:
                name += "_"
            named[name] = result
    if not named:
        raise ModelError("the program returns no tensor")
    return named


def _paths(spec: Any) -> Iterator[tuple[Any, ...]]:
    if spec.is_leaf():
        yield ()
        return
    children = [spec.child(index) for index in range(spec.num_children)]
    for key, child in zip(_keys(spec), children, strict=True):
        for rest in _paths(child):
            yield (key, *rest)


def _keys(spec: Any) -> list[Any]:
    keys = getattr(spec.context, "_fields", spec.context)
    if dataclasses.is_dataclass(spec.type) and keys and isinstance(keys[0], list):
        # The fields that hold something, then those that are None.
        keys = keys[0]
    is_named = isinstance(keys, list | tuple) and len(keys) == spec.num_children
    if is_named and all(isinstance(key, str) for key in keys):
        return list(keys)
    return list(range(spec.num_children))
