"""What several commands print and write."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tvm_trt_runtime.errors import TvmTrtError
from tvm_trt_runtime.format.bundle import TensorSpec
from tvm_trt_runtime.system.outputs import output_file
from tvm_trt_runtime.text import archive_member

from ..report.text import describe_tensor


def describe_arrays(arrays: Mapping[str, np.ndarray]) -> list[str]:
    return [describe_tensor(TensorSpec(name, x.dtype.name, x.shape)) for name, x in arrays.items()]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TvmTrtError(f"cannot write {path}: {error.strerror}") from None


def write_npz(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    # `np.savez` takes names as keywords, so it fails on an output called "file".
    with writing(path), output_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{archive_member(name)}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
