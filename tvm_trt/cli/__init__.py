"""The `tvm-trt` command. Each subcommand is a module with `add_arguments` and `execute`."""

import argparse
import os
import sys
from collections.abc import Sequence

from tvm_trt_runtime import TvmTrtError, __version__

from ..report.text import printable
from . import bench, build, cache, compile, doctor, inspect, run, verify

_COMMANDS = {
    "compile": compile,
    "build": build,
    "run": run,
    "bench": bench,
    "inspect": inspect,
    "verify": verify,
    "cache": cache,
    "doctor": doctor,
}
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("tvm-trt", description="Run models on TensorRT through TVM.")
    parser.add_argument("--version", action="version", version=f"tvm-trt {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        summary = command.__doc__
        command.add_arguments(commands.add_parser(name, help=summary, description=summary))
    arguments = parser.parse_args(argv)
    try:
        status: int = _COMMANDS[arguments.command].execute(arguments)
        sys.stdout.flush()
    except TvmTrtError as error:
        message = "\n".join(map(printable, str(error).splitlines()))
        print(f"tvm-trt: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, and Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status
