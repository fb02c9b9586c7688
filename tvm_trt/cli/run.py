"""Run a compiled library on the arrays of an .npz file."""

import argparse
from pathlib import Path

from tvm_trt_runtime import load

from ..arrays import read_npz
from .flags import add_library_arguments
from .output import describe_arrays, write_npz


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_library_arguments(parser)
    parser.add_argument("--outputs", type=Path, help="the .npz file to write")


def execute(arguments: argparse.Namespace) -> int:
    inputs = read_npz(arguments.inputs) if arguments.inputs else {}
    outputs = load(arguments.library, arguments.executor, weights=arguments.weights).run(inputs)
    if arguments.outputs:
        write_npz(arguments.outputs, outputs)
    for line in describe_arrays(outputs):
        print(line)
    return 0
