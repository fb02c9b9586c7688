"""What a library holds of ours: the manifest, the subgraphs and their weights."""

from dataclasses import dataclass
from typing import Any, Literal

from .. import records
from ..errors import FormatError
from .container import Chunks, read_container, write_container
from .graph import Bounds, Dim, Subgraph
from .pool import Pool, write_pool
from .serialize import subgraph_from_json, subgraph_to_json


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of the model. Dtype and shape are None where the model does not say."""

    name: str
    dtype: str | None
    shape: tuple[Dim, ...] | None


@dataclass(frozen=True)
class Manifest:
    producer: str
    frontend: Literal["relax", "relay"]
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    bounds: dict[str, Bounds]
    options: dict[str, Any]
    report: dict[str, Any]
    # Where TVM's part runs. None if the user called TVM's build, so that the pass could not know.
    device: Literal["cpu", "cuda"] | None = None


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    subgraphs: tuple[Subgraph, ...]

    def write(self) -> Chunks:
        sections: dict[str, Chunks] = {"manifest": [records.to_json(self.manifest).encode()]}
        for number, subgraph in enumerate(self.subgraphs):
            sections[f"subgraph/{number}"] = [subgraph_to_json(subgraph).encode()]
        index, data = write_pool(w for subgraph in self.subgraphs for w in subgraph.weights())
        return write_container({**sections, "weight_index": [index.encode()], "weights": data})

    @staticmethod
    def read(data: memoryview) -> "Bundle":
        """Weights are views of `data`, which must outlive their use."""
        sections = read_container(data)
        for name in ("manifest", "weight_index", "weights"):
            if name not in sections:
                raise FormatError(f"the container has no section {name!r}")
        pool = Pool(bytes(sections["weight_index"]), sections["weights"])
        subgraphs: list[Subgraph] = []
        while (name := f"subgraph/{len(subgraphs)}") in sections:
            subgraphs.append(subgraph_from_json(bytes(sections[name]), pool, name))
        manifest = records.from_json(Manifest, bytes(sections["manifest"]), "manifest")
        return Bundle(manifest, tuple(subgraphs))
