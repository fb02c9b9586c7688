"""Applies the settings that come with TVM's build, when the module is partitioned already."""

from dataclasses import replace
from typing import Any

import numpy as np

from tvm_trt_runtime.execution.conversion import USE_UINT8
from tvm_trt_runtime.format.bundle import Bundle
from tvm_trt_runtime.system.notices import warn_once

from ..byoc.packing import as_array
from ..options import Options
from ..report import Report
from .conversion import converted
from .settings import Settings, warn_of_obsolete


def with_settings(container: np.ndarray, settings: Settings) -> np.ndarray:
    if not settings:
        return container
    warn_of_obsolete(settings)
    bundle = Bundle.read(container.data)
    manifest, before = bundle.manifest, bundle.manifest.options
    partitioned_with = {
        "use_fp16": before["precision"] == "fp16",
        "use_uint8": before["quantize"] == "int8" or USE_UINT8 in before,
        "remove_no_mac_subgraphs": before["require_products"],
        "max_workspace_size": before["workspace_bytes"],
    }
    # The weights of a stripped library are not there to be cast.
    is_convertible = before["precision"] == "fp32" and not manifest.stripped
    changes: dict[str, Any] = {}
    for name, earlier in partitioned_with.items():
        if (value := settings.get(name, earlier)) == earlier:
            continue
        if name == "max_workspace_size":
            changes["workspace_bytes"] = value
        elif name == "use_fp16" and value and is_convertible:
            bundle, changes["precision"] = _in_fp16(bundle), "fp16"
        elif name == "use_uint8" and value:
            changes[USE_UINT8] = True
        else:
            warn_once(f"{name}={value} comes too late. Give it to partition_for_tensorrt.")
    if not changes:
        return container
    bundle = replace(bundle, manifest=replace(bundle.manifest, options=before | changes))
    return as_array(bundle)


def _in_fp16(bundle: Bundle) -> Bundle:
    results = [converted(subgraph, Options(precision="fp16")) for subgraph in bundle.subgraphs]
    report = Report.from_dict(bundle.manifest.report)
    partitions = tuple(
        replace(old, precision=new.precision, weight_bytes=new.weight_bytes)
        for old, (_, new) in zip(report.partitions, results, strict=True)
    )
    manifest = replace(bundle.manifest, report=replace(report, partitions=partitions).to_dict())
    return replace(bundle, manifest=manifest, subgraphs=tuple(each for each, _ in results))
