"""Named arrays in .npz files."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tvm_trt_runtime.errors import InputError, TvmTrtError
from tvm_trt_runtime.files import replacing
from tvm_trt_runtime.text import archive_member


def read_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.lib.npyio.NpzFile(path.open("rb"), own_fid=True, allow_pickle=False) as file:
            return {name: np.asarray(file[name]) for name in file.files}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not an .npz file of plain arrays: {error}") from None


def write_npz(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    # `np.savez` takes names as keywords, so it fails on an output called "file".
    try:
        with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{archive_member(name)}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
    except OSError as error:
        raise TvmTrtError(f"cannot write {path}: {error.strerror}") from None
