"""Reads named arrays from .npz files."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from tvm_trt_runtime.errors import InputError


def read_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.lib.npyio.NpzFile(path.open("rb"), own_fid=True, allow_pickle=False) as file:
            return {name: np.asarray(file[name]) for name in file.files}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not an .npz file of plain arrays: {error}") from None
