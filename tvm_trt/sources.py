"""The files that a compilation reads, which none of its outputs may replace."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tvm_trt_runtime.errors import ModelError

from .importers.onnx_file import external_data_files


class Sources:
    """The role and the path of each. Listing them reads the model, so that is left until asked."""

    def __init__(self, model: object, samples: object) -> None:
        self._model, self._samples = (
            Path(each).absolute() if isinstance(each, str | os.PathLike) else None
            for each in (model, samples)
        )

    def __iter__(self) -> Iterator[tuple[str, Path | None]]:
        yield "the model", self._model
        yield "the samples", self._samples
        # What cannot be read as ONNX names no other file.
        with suppress(ModelError):
            for path in external_data_files(self._model) if self._model else ():
                yield "the model's weights", path
