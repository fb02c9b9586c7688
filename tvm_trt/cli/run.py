"""Run a compiled library on the arrays of an .npz file."""

import argparse
from pathlib import Path

from tvm_trt_runtime import load
from tvm_trt_runtime.bridge.session import EXECUTORS
from tvm_trt_runtime.subgraph import TensorSpec

from ..arrays import read_npz, write_npz
from ..report.text import describe_tensor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_library_arguments(parser)
    parser.add_argument("--outputs", type=Path, help="the .npz file to write")


def add_library_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("library", type=Path)
    parser.add_argument("--inputs", type=Path, help="an .npz file with an array for each input")
    parser.add_argument("--weights", type=Path, help="a safetensors file of weights to use")
    parser.add_argument("--executor", choices=EXECUTORS, help="default: tensorrt")


def execute(arguments: argparse.Namespace) -> int:
    inputs = read_npz(arguments.inputs) if arguments.inputs else {}
    outputs = load(arguments.library, arguments.executor, weights=arguments.weights).run(inputs)
    if arguments.outputs:
        write_npz(arguments.outputs, outputs)
    for name, array in outputs.items():
        print(describe_tensor(TensorSpec(name, array.dtype.name, array.shape)))
    return 0
