"""Build a library's engines now, and store them in it."""

import argparse
from pathlib import Path

from tvm_trt_runtime import build_engines

from ..report.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("library", type=Path)
    parser.add_argument("-o", "--output", type=Path, help="default: the library itself")
    parser.add_argument("--weights", type=Path, help="the safetensors file it will be loaded with")
    parser.add_argument("--refittable", action="store_true", help="allow Model.refit")


def execute(arguments: argparse.Namespace) -> int:
    output = arguments.output or arguments.library
    build_engines(
        arguments.library, output, weights=arguments.weights, refittable=arguments.refittable
    )
    print(printable(f"Wrote {output}"))
    return 0
