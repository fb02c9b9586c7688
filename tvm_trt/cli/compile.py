"""Compile an ONNX model into one library."""

import argparse
from pathlib import Path

from tvm_trt_runtime.system.outputs import refuse_overwriting

from ..compiler import compile
from ..report.text import printable
from .flags import add_option_flags, files_read, options_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="an ONNX file")
    parser.add_argument("-o", "--output", type=Path, help="default: the model's name with .so")
    parser.add_argument(
        "--target", default="cuda", help="where TVM runs the rest: cuda (default) or llvm"
    )
    parser.add_argument(
        "--strip-weights", action="store_true", help="leave out the weights that can be replaced"
    )
    add_option_flags(parser)


def execute(arguments: argparse.Namespace) -> int:
    output = arguments.output or Path(f"{arguments.model.stem}.so")
    refuse_overwriting(output, files_read(arguments))
    compiled = compile(arguments.model, options_from(arguments), arguments.target)
    compiled.export(output)
    print(compiled.report)
    print(printable(f"Wrote {output}"))
    return 0
