"""Each partition as files of its own: its JSON, its weights, and an ONNX model."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tvm_trt_runtime.errors import FormatError
from tvm_trt_runtime.format.container import Chunks, read_container, write_container
from tvm_trt_runtime.format.serialize import subgraph_from_json, subgraph_to_json
from tvm_trt_runtime.format.weight_pool import Pool, write_pool
from tvm_trt_runtime.ir import Subgraph, Tensor

# An ONNX file holds 2 GB at most, so weights above this go into a file beside it.
INLINE_BYTES = 2**30
_WEIGHTS = ".weights"


def dump_files(subgraphs: Sequence[Subgraph]) -> Iterator[tuple[str, Chunks]]:
    """The name and content of each file. No name comes from the model."""
    for number, subgraph in enumerate(subgraphs):
        stem = f"partition{number}"
        index, data = write_pool(subgraph.weights())
        yield f"{stem}.json", [subgraph_to_json(subgraph).encode()]
        yield stem + _WEIGHTS, write_container({"weight_index": [index.encode()], "weights": data})
        yield from _onnx_files(subgraph, f"{stem}.onnx")


def dump_names(partitions: int) -> list[str]:
    """All that `dump_files` may give."""
    suffixes = ".json", _WEIGHTS, ".onnx", ".onnx.data"
    return [f"partition{number}{suffix}" for number in range(partitions) for suffix in suffixes]


def read_dump(path: str | os.PathLike[str]) -> Subgraph:
    """The subgraph in a JSON file that `tvm-trt inspect --dump` wrote, with its weights."""
    weights = Path(path).with_suffix(_WEIGHTS)
    try:
        text, sections = Path(path).read_bytes(), read_container(memoryview(weights.read_bytes()))
    except OSError as error:
        raise FormatError(f"cannot read {error.filename}: {error.strerror}") from None
    if not {"weight_index", "weights"} <= sections.keys():
        raise FormatError(f"{weights} holds no weights")
    pool = Pool(bytes(sections["weight_index"]), sections["weights"])
    return subgraph_from_json(text, pool, str(path))


def _onnx_files(subgraph: Subgraph, name: str) -> Iterator[tuple[str, Chunks]]:
    # This registers the ONNX form of each primitive, and imports onnxruntime, which is slow.
    import tvm_trt_runtime.reference.executor  # noqa: F401
    from tvm_trt_runtime.reference.writer import OnnxWriter

    writer = OnnxWriter(subgraph)
    graph = writer.model.graph
    if beside := _store_weights(graph, writer.external, f"{name}.data"):
        yield f"{name}.data", beside
    inputs = [subgraph.inputs[index] for index in subgraph.used_inputs()]
    ends = list(zip([*graph.input, *graph.output], [*inputs, *subgraph.outputs], strict=True))
    for info, tensor in ends:
        _label_sizes(info, tensor)
    read = {operand for node in graph.node for operand in node.input}
    stored = [(writer[t], t.weight.source) for t in subgraph.tensors() if t.weight]
    _rename(graph, [*((i.name, t.name) for i, t in ends), *(s for s in stored if s[0] in read)])
    yield name, [writer.model.SerializeToString()]


def _store_weights(graph: Any, arrays: Mapping[str, np.ndarray], location: str) -> Chunks:
    """Put `arrays` into the graph, or else return the content of the file `location`."""
    is_inline = sum(array.nbytes for array in arrays.values()) <= INLINE_BYTES
    chunks: Chunks = []
    offset = 0
    for tensor in (each for each in graph.initializer if each.name in arrays):
        array = arrays[tensor.name]
        tensor.ClearField("external_data")
        if is_inline:
            tensor.ClearField("data_location")
            tensor.raw_data = array.tobytes()
            continue
        for key, value in (("location", location), ("offset", offset), ("length", array.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        chunks.append(array.reshape(-1).view(np.uint8).data)
        offset += array.nbytes
    return chunks


def _label_sizes(info: Any, tensor: Tensor) -> None:
    for dim, size in zip(info.type.tensor_type.shape.dim, tensor.shape, strict=True):
        if isinstance(size, str):
            dim.dim_param = size


def _rename(graph: Any, wishes: Iterable[tuple[str, str | None]]) -> None:
    """Give values the user's names, where these are still free."""
    named = [*graph.input, *graph.output, *graph.initializer]
    taken = {each.name for each in named} | {name for node in graph.node for name in node.output}
    new: dict[str, str] = {}
    for old, wish in wishes:
        if wish and wish not in taken:
            taken.add(new.setdefault(old, wish))
    for each in named:
        each.name = new.get(each.name, each.name)
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [new.get(name, name) for name in names]
