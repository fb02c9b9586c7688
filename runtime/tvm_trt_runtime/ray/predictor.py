"""Brings a library to the workers of a cluster, and runs it on Ray Data's batches."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import ray

from ..errors import FormatError, InputError
from ..format.library import Library
from ..model import Model, load


def share(path: str | os.PathLike[str]) -> Any:
    """Put a library into Ray's object store, from which the workers of every machine can load it.

    The result stands in for the path, for as long as this process lives.
    """
    with Library(path):
        # Ray stores bytes as they are, with no pickle.
        return ray.put(Path(path).read_bytes())


def load_on_worker(library: Any, executor: str | None) -> Model:
    if isinstance(library, str | os.PathLike):
        return load(library, executor)
    # Ray itself fetches a reference that is a direct argument of an actor.
    content = ray.get(library) if isinstance(library, ray.ObjectRef) else library
    if not isinstance(content, bytes):
        raise FormatError(f"expected a path or the result of `share`, not {type(content).__name__}")
    with tempfile.NamedTemporaryFile(prefix="tvm_trt-", suffix=".so") as file:
        file.write(content)
        file.flush()
        return load(file.name, executor)


def check_rows(outputs: Mapping[str, np.ndarray], rows: int) -> None:
    for name, array in outputs.items():
        if array.shape[:1] != (rows,):
            raise InputError(
                f"output {name!r} has shape {list(array.shape)} for {rows} rows: "
                "the first axis of every input and output must be the batch"
            )


class Predictor:
    """For `Dataset.map_batches`: reads a column for each input, and adds one for each output.

    `library` is the result of `share`, or a path that every worker has. The other columns are
    kept, and those of the inputs are dropped.
    """

    def __init__(self, library: Any, executor: str | None = None) -> None:
        self._model = load_on_worker(library, executor)
        self._input_names = {spec.name for spec in self._model.inputs}

    def __call__(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        kept = dict(batch)
        outputs = self._model.run({name: kept.pop(name) for name in self._input_names & set(kept)})
        check_rows(outputs, len(next(iter(batch.values()))))
        return kept | outputs
