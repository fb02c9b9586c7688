"""The standard output of a command, which may be full, closed or unable to encode a name."""

import os
from pathlib import Path
from typing import Any, TextIO

from tvm_trt_runtime.errors import TvmTrtError


class StandardOutput:
    """It writes at once, so that a failure is the command's error and not one at exit."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if (stream := self._stream) is None:
            raise TvmTrtError("cannot write to the standard output: it is closed")
        encoding = stream.encoding or "utf-8"
        try:
            stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            stream.flush()
        except OSError as error:
            # Python would try the same bytes again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            if isinstance(error, BrokenPipeError):
                raise
            raise TvmTrtError(f"cannot write to the standard output: {error.strerror}") from None
        return len(text)

    def flush(self) -> None:
        """Nothing is held back."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def is_standard_output(path: Path) -> bool:
    """Not so for a terminal or the null device, where a mix of file and text does no harm."""
    try:
        return os.path.samestat(path.stat(), os.fstat(1)) and not path.is_char_device()
    except OSError:
        return False
