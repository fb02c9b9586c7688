"""The flags that stand for `Options`."""

import argparse
from typing import Any

from ..options import PRECISIONS, Options


def add_option_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--precision", choices=PRECISIONS, default="fp32")
    parser.add_argument(
        "--dim",
        type=_dim,
        action="append",
        default=[],
        metavar="NAME=MIN:OPT:MAX",
        help="bound a named dimension, or fix it with NAME=SIZE",
    )
    parser.add_argument(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="INPUT=1x3x224x224",
        help="fix an input's shape, or bound it with three shapes, MIN:OPT:MAX",
    )
    parser.add_argument(
        "--prove-partitions",
        action="store_true",
        help="build every partition now, and leave to TVM what TensorRT refuses",
    )


def options_from(arguments: argparse.Namespace) -> Options:
    return Options(
        precision=arguments.precision,
        dims=dict(arguments.dim),
        shapes=dict(arguments.shape),
        prove_partitions=arguments.prove_partitions,
    )


def _dim(text: str) -> tuple[str, Any]:
    return _one_or_three(text, int, "batch=8 or batch=1:8:32")


def _shape(text: str) -> tuple[str, Any]:
    def shape(part: str) -> tuple[int, ...]:
        return tuple(map(int, part.split("x")))

    return _one_or_three(text, shape, "x=1x3x224x224 or x=1x8:4x64:8x128")


def _one_or_three(text: str, parse: Any, example: str) -> tuple[str, Any]:
    # A name may itself hold "=" or ":", and a value never holds "=".
    name, _, value = text.rpartition("=")
    try:
        parts = [parse(part) for part in value.split(":")]
    except ValueError:
        parts = []
    if not name or len(parts) not in (1, 3):
        raise argparse.ArgumentTypeError(f"{text!r} is not like {example}")
    return name, parts[0] if len(parts) == 1 else parts
