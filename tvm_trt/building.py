"""From a partitioned module to an exported library."""

import os
from pathlib import Path
from typing import Any

from tvm_trt_runtime import progress
from tvm_trt_runtime.errors import BuildError, TvmTrtError
from tvm_trt_runtime.files import replacing
from tvm_trt_runtime.seal import seal

from .frontends import frontend, partition_report
from .report import Report


class CompiledModel:
    """Made by `compile`. `report` says what runs where."""

    def __init__(self, executable: Any, report: Report) -> None:
        self.report = report
        self._executable = executable

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the library. A file at `path` stays whole until the new one is."""
        try:
            with progress.step("Exporting"), replacing(Path(path)) as scratch:
                # TVM picks the format by the suffix.
                linked = scratch.with_name(f"{scratch.name}.so")
                self._executable.export_library(str(linked))
                seal(linked)
                linked.rename(scratch)
        except OSError as error:
            raise BuildError(f"cannot write {path}: {error.strerror}") from error
        except RuntimeError as error:
            raise BuildError(f"cannot link {path}: {error}") from error


def build(mod: Any, target: Any) -> CompiledModel:
    report = partition_report(mod)
    try:
        with progress.step("Compiling with TVM"):
            return CompiledModel(frontend().build(mod, target), report)
    except TvmTrtError:
        raise
    except Exception as error:  # TVM's errors share no base class.
        left = ", ".join(dict.fromkeys(fallback.op for fallback in report.fallbacks)) or "nothing"
        # nvcc's complaint comes after the whole source.
        reason = str(error).rpartition("Compilation error:")[2].strip()
        raise BuildError(f"TVM cannot compile its part ({left}): {reason}") from error
