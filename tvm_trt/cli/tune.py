"""Find the fastest forms of a library's layers on this GPU, and store their engines in it."""

import argparse
from pathlib import Path

from tvm_trt_runtime.format.library import Library
from tvm_trt_runtime.system.outputs import refuse_overwriting

from ..arrays import read_inputs
from ..report.text import printable
from ..tuning import tune


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("library", type=Path)
    parser.add_argument("-o", "--output", type=Path, help="default: the library itself")
    parser.add_argument("--seconds", type=float, default=180, help="the time limit; default: 180")
    parser.add_argument("--inputs", type=Path, help="an .npz file to time; default: made-up ones")
    parser.add_argument("--weights", type=Path, help="the safetensors file it will be loaded with")
    parser.add_argument(
        "--engines-only",
        action="store_true",
        help="keep each partition in one engine, as the native runtime needs",
    )


def execute(arguments: argparse.Namespace) -> int:
    output, inputs = arguments.output or arguments.library, None
    refuse_overwriting(output, [("the inputs", arguments.inputs)])
    if arguments.inputs:
        with Library(arguments.library) as library:
            inputs = read_inputs(arguments.inputs, library.bundle.manifest.public())
    settings = {"seconds": arguments.seconds, "inputs": inputs, "weights": arguments.weights}
    print(tune(arguments.library, output, **settings, engines_only=arguments.engines_only))
    print(printable(f"Wrote {output}"))
    return 0
