"""Run a compiled library on the arrays of an .npz file."""

import argparse
from pathlib import Path

from tvm_trt_runtime import Model
from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.system.outputs import refuse_overwriting

from ..arrays import read_inputs
from .flags import add_library_arguments
from .output import describe_arrays, write_npz


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_library_arguments(parser)
    parser.add_argument("--outputs", type=Path, help="the .npz file to write")


def execute(arguments: argparse.Namespace) -> int:
    if arguments.outputs:
        roles = "library", "inputs", "weights"
        refuse_overwriting(arguments.outputs, ((f"the {r}", getattr(arguments, r)) for r in roles))
    with Library(arguments.library) as library:
        inputs = read_inputs(arguments.inputs, library.bundle.manifest) if arguments.inputs else {}
        model = Model(library, arguments.executor, arguments.weights)
    outputs = model.run(inputs)
    if arguments.outputs:
        write_npz(arguments.outputs, outputs)
    for line in describe_arrays(outputs):
        print(line)
    return 0
