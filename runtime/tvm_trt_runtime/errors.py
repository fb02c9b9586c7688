"""The errors of the compiler and of the runtime."""

from .text import printable


class TvmTrtError(Exception):
    """Base of every error that tvm_trt raises."""

    def __str__(self) -> str:
        # Messages quote names from a model, and end up in logs and on terminals.
        return "\n".join(map(printable, super().__str__().split("\n")))


class FormatError(TvmTrtError):
    """A library, container or subgraph is damaged, foreign or too new."""


class InputError(TvmTrtError):
    """An input of a model is missing or has the wrong name, dtype or shape."""


class UnavailableError(TvmTrtError):
    """The machine lacks something that the step needs: a GPU, TensorRT, TVM or a package."""


class BuildError(TvmTrtError):
    """TensorRT or TVM could not build something."""


class ExecutionError(TvmTrtError):
    """A call failed while it ran."""


class OptionsError(TvmTrtError):
    """An option is invalid or does not fit the model."""


class ModelError(TvmTrtError):
    """A model cannot be read or imported."""


def last_line(error: Exception) -> str:
    """TVM's errors start with a stack trace."""
    lines = str(error).strip().splitlines()
    return lines[-1].strip() if lines else type(error).__name__
