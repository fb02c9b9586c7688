"""The flags that several commands share: that for inputs, and those for `Options`."""

import argparse
import dataclasses
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from tvm_trt_runtime.errors import OptionsError

from ..options import CALIBRATIONS, PRECISIONS, QUANTIZATIONS, Options
from ..sources import Sources
from ..user_rules import load_rules

_SIZE = re.compile(r"(\d+(?:\.\d+)?)([KMGT])(?:i?B)?", re.IGNORECASE)


class Once(argparse.Action):
    """Stores a value. argparse's own action would drop an earlier one without a word."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        value = self.const if self.nargs == 0 else value
        earlier = vars(namespace).setdefault("_given", {}).setdefault(self.dest, value)
        if earlier is not value and earlier != value:
            raise argparse.ArgumentError(self, f"given twice, as {earlier} and as {value}")
        setattr(namespace, self.dest, value)


class _OncePerName(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        known, (name, sizes) = getattr(namespace, self.dest) or {}, value
        if known.get(name, sizes) != sizes:
            raise argparse.ArgumentError(self, f"given twice for {name!r}, with different sizes")
        setattr(namespace, self.dest, {**known, name: sizes})


class _Inputs(Once):
    """Stores one path, or a path for each name."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        known = getattr(namespace, self.dest) or {}
        if isinstance(value, Path) and not (known and isinstance(known, dict)):
            return super().__call__(parser, namespace, value, flag)
        if isinstance(value, Path) or isinstance(known, Path):
            raise argparse.ArgumentError(self, "give one file, or NAME=FILE.npy for each input")
        name, path = value
        if known.get(name, path) != path:
            raise argparse.ArgumentError(self, f"given twice for {name!r}, with different files")
        setattr(namespace, self.dest, {**known, name: path})


def add_inputs_flag(parser: argparse.ArgumentParser, note: str = "") -> None:
    parser.add_argument(
        "--inputs",
        type=_input,
        action=_Inputs,
        metavar="FILE",
        help="an .npz file with an array for each input, an .npy file for the only one, or "
        f"NAME=FILE.npy once for each{note}",
    )


def add_option_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dim",
        dest="dims",
        type=_dim,
        action=_OncePerName,
        default={},
        metavar="NAME=MIN:OPT:MAX",
        help="bound a named dimension, or fix it with NAME=SIZE",
    )
    parser.add_argument(
        "--shape",
        dest="shapes",
        type=_shape,
        action=_OncePerName,
        default={},
        metavar="INPUT=1x3x224x224",
        help="fix an input's shape, or bound it with three shapes, MIN:OPT:MAX",
    )
    padding = parser.add_mutually_exclusive_group().add_argument
    padding(
        "--buckets",
        type=_buckets,
        action=_OncePerName,
        metavar="NAME=32,128,384",
        help="pad a bounded dimension to these sizes, or keep it exact with NAME=",
    )
    padding("--no-buckets", dest="buckets", action="store_const", const={}, help="pad nothing")
    parser.add_argument(
        "--workspace-bytes",
        type=_bytes,
        metavar="N",
        help="the most scratch memory that one engine may use, such as 512M or 4G",
    )
    parser.add_argument(
        "--seed",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="N|input",
        help="what random ops draw from: a number, or one more input, noise_seed",
    )
    _add_partitioning_flags(parser)
    _add_precision_flags(parser)


def _add_partitioning_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what runs where").add_argument
    add(
        "--keep-in-tvm",
        action="append",
        default=[],
        metavar="NODE",
        help="leave nodes to TVM: a name, where * is any text, or an op such as op:nn.softmax",
    )
    add(
        "--min-partition-ops",
        type=int,
        default=1,
        metavar="N",
        help="leave to TVM each partition with fewer ops",
    )
    add(
        "--require-products",
        action="store_true",
        help="leave to TVM each partition with no convolution or matmul",
    )
    add(
        "--require-full-offload",
        action="store_true",
        help="fail, and give every reason, if any op stays in TVM",
    )
    add(
        "--rules",
        type=Path,
        action="append",
        default=[],
        metavar="FILE.py",
        help="run this Python file, which adds or replaces rules with tvm_trt.rule",
    )
    add(
        "--prove-partitions",
        action="store_true",
        help="build every partition now, and leave to TVM what TensorRT refuses",
    )


def _add_precision_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("precision").add_argument
    add("--precision", choices=PRECISIONS, default="fp32")
    for name in PRECISIONS[1:]:
        text = f"short for --precision {name}"
        add(f"--{name}", dest="precision", action=Once, nargs=0, const=name, help=text)
    nodes = {"--keep-fp32": "keep nodes in float32", "--force-low": "put nodes in the low type"}
    for flag, effect in nodes.items():
        text = f"{effect}: a name, where * is any text, or a kind such as op:softmax"
        add(flag, action="append", default=[], metavar="NODE", help=text)
    add(
        "--no-keep-io-types",
        dest="keep_io_types",
        action="store_false",
        help="take and give the low type where the model has float32",
    )
    add(
        "--no-fp32-accumulation",
        dest="fp32_accumulation",
        action="store_false",
        help="let matmuls add up in the low type",
    )
    add("--no-tf32", dest="tf32", action="store_false", help="keep all digits in float32 products")
    add("--demote-float64", action="store_true", help="use float32 where the model has float64")
    add("--samples", type=Path, metavar="FILE.npz", help="inputs on which to measure ranges")
    add("--quantize", choices=QUANTIZATIONS, help="quantize matmuls; needs --samples")
    add("--calibration", choices=CALIBRATIONS, default=CALIBRATIONS[0], help="default: max")


def options_from(arguments: argparse.Namespace) -> Options:
    """This also registers the rules that `--rules` names."""
    for path in arguments.rules:
        load_rules(path)
    names = {each.name for each in dataclasses.fields(Options)}
    return Options(**{name: value for name, value in vars(arguments).items() if name in names})


def refuse_options(arguments: argparse.Namespace, *allowed: str) -> None:
    """For a command that was given a library. `allowed` are fields of `Options`."""
    given = argparse.Namespace(**{k: v for k, v in vars(arguments).items() if k not in allowed})
    if arguments.rules or vars(arguments).get("target") or options_from(given) != Options():
        raise OptionsError(
            f"{arguments.model} is compiled already, so options for compiling do not apply"
        )


def files_read(arguments: argparse.Namespace) -> Iterator[tuple[str, object]]:
    """The role and the path of each file that a model and its options stand for."""
    yield from (("the rules", path) for path in arguments.rules)
    yield from Sources(arguments.model, arguments.samples)


def flags_for(options: Options, rules: Sequence[Path] = ()) -> str:
    """The flags that give these options and files of rules, quoted for a shell."""
    flags = ["--precision", options.precision]
    for name, sizes in options.dims.items():
        flags += _flag("--dim", f"{name}={_joined(sizes, ':')}")
    for name, shapes in options.shapes.items():
        is_one = all(isinstance(size, int) for size in shapes)
        text = ":".join(_joined(shape, "x") for shape in ([shapes] if is_one else shapes))
        flags += _flag("--shape", f"{name}={text}")
    for name, sizes in (options.buckets or {}).items():
        flags += _flag("--buckets", f"{name}={_joined(sizes, ',')}")
    flags += ["--no-buckets"] * (options.buckets == {})
    flags += [word for name in options.keep_in_tvm for word in _flag("--keep-in-tvm", name)]
    if options.min_partition_ops > 1:
        flags += ["--min-partition-ops", str(options.min_partition_ops)]
    flags += ["--require-products"] * options.require_products
    flags += ["--require-full-offload"] * options.require_full_offload
    if options.workspace_bytes is not None:
        flags += ["--workspace-bytes", str(options.workspace_bytes)]
    flags += [word for path in rules for word in _flag("--rules", str(path))]
    flags += ["--prove-partitions"] * options.prove_partitions
    flags += ["--no-keep-io-types"] * (not options.keep_io_types)
    flags += ["--no-fp32-accumulation"] * (not options.fp32_accumulation)
    flags += ["--no-tf32"] * (not options.tf32)
    flags += ["--demote-float64"] * options.demote_float64
    if options.seed is not None:
        flags += ["--seed", str(options.seed)]
    if options.samples is not None:
        flags += _flag("--samples", str(options.samples))
    if options.quantize:
        flags += ["--quantize", options.quantize, "--calibration", options.calibration]
    for flag, names in (("--force-low", options.force_low), ("--keep-fp32", options.keep_fp32)):
        flags += [word for name in names for word in _flag(flag, name)]
    return shlex.join(flags)


def _flag(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _joined(sizes: Any, separator: str) -> str:
    return str(sizes) if isinstance(sizes, int) else separator.join(map(str, sizes))


def _input(text: str) -> Path | tuple[str, Path]:
    """Both a name and a path may hold "=", so the files that exist decide."""
    if "=" not in text or not text.endswith(".npy") or os.path.exists(text):
        return Path(text)
    splits = [(text[:at], Path(text[at + 1 :])) for at, each in enumerate(text) if each == "="]
    return next((each for each in splits if os.path.exists(each[1])), splits[0])


def _bytes(text: str) -> int:
    if size := _SIZE.fullmatch(text):
        return int(Fraction(size[1]) * 1024 ** (1 + "KMGT".index(size[2].upper())))
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 1048576, 512M or 4G") from None


def _dim(text: str) -> tuple[str, Any]:
    return _one_or_three(text, int, "batch=8 or batch=1:8:32")


def _buckets(text: str) -> tuple[str, Any]:
    name, _, value = text.rpartition("=")
    sizes = value.split(",") if value else []
    if not name or not all(size.isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not like tokens=32,128,384")
    return name, tuple(map(int, sizes))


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
