"""Show the inputs, outputs and partitions of an ONNX model or a library. Needs no GPU."""

import argparse
import json
from pathlib import Path

from tvm_trt_runtime import records
from tvm_trt_runtime.errors import OptionsError
from tvm_trt_runtime.library import Library, is_library
from tvm_trt_runtime.subgraph import Manifest

from ..compiler import import_and_partition
from ..frontends import stored_bundle
from ..options import Options
from ..report import Report
from ..report.text import describe_tensor, printable
from .flags import add_option_flags, options_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="an ONNX file or a compiled library")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_option_flags(parser)


def execute(arguments: argparse.Namespace) -> int:
    manifest = _manifest(arguments.model, options_from(arguments))
    if arguments.json:
        data = json.loads(records.to_json(manifest))
        print(json.dumps(data.pop("report") | data, indent=2))
        return 0
    for title, specs in (("Input ", manifest.inputs), ("Output", manifest.outputs)):
        for spec in specs:
            print(title, describe_tensor(spec))
    for label, bounds in manifest.bounds.items():
        print(printable(f"Bounds {label}: {bounds.min} to {bounds.max}, tuned for {bounds.opt}"))
    if manifest.weights:
        fate = "are left out" if manifest.stripped else "can be replaced"
        print(f"Weights {len(manifest.refittable())} of {len(manifest.weights)} {fate}")
    print(Report.from_dict(manifest.report))
    return 0


def _manifest(path: Path, options: Options) -> Manifest:
    if not is_library(path):
        return stored_bundle(import_and_partition(path, options)).manifest
    if options != Options():
        raise OptionsError(f"{path} is compiled already, so options for compiling do not apply")
    with Library(path) as library:
        return library.bundle.manifest
