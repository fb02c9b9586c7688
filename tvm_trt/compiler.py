"""From a model to an exported library in one call."""

import os
from pathlib import Path
from typing import Any

from tvm_trt_runtime import progress
from tvm_trt_runtime.errors import BuildError, ModelError, TvmTrtError
from tvm_trt_runtime.files import replacing

from .frontends import checked_options, frontend, partition_report, stored_report
from .importers import import_model
from .options import Options
from .report import Report
from .targets import resolve_target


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
                linked.rename(scratch)
        except OSError as error:
            raise BuildError(f"cannot write {path}: {error.strerror}") from error
        except RuntimeError as error:
            raise BuildError(f"cannot link {path}: {error}") from error


def compile(model: Any, options: Options | None = None, target: Any = "cuda") -> CompiledModel:
    """Compile an ONNX file or `ModelProto`, an `ExportedProgram` or an `IRModule`.

    `target` is where TVM runs what TensorRT does not: "cuda", "llvm" or a TVM target.
    """
    frontend()
    resolved = resolve_target(target)
    mod = import_and_partition(model, options, "cuda" if resolved.kind.name == "cuda" else "cpu")
    report = partition_report(mod)
    try:
        with progress.step("Compiling with TVM"):
            return CompiledModel(frontend().build(mod, resolved), report)
    except TvmTrtError:
        raise
    except Exception as error:  # TVM's errors share no base class.
        left = ", ".join(dict.fromkeys(fallback.op for fallback in report.fallbacks)) or "nothing"
        raise BuildError(f"TVM cannot compile its part ({left}): {str(error).strip()}") from error


def import_and_partition(model: Any, options: Options | None, device: str | None = None) -> Any:
    options = checked_options(options)
    front = frontend()
    with progress.step("Importing"):
        mod, params = import_model(model, options)
    if stored_report(mod) is not None:
        raise ModelError(
            "the module is already partitioned: pass the original, or build it with TVM"
        )
    return front.partition_module(mod, params, options, device)
