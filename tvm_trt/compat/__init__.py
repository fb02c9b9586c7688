"""The calls and settings of TVM's own TensorRT integration, served by tvm_trt.

Importing this also lets TVM's builds take those settings, and lets the variables that ask for
FP16 or INT8 apply to the libraries that this process runs.
"""

import importlib
import re
from collections.abc import Mapping
from typing import Any

from tvm_trt_runtime import bridge
from tvm_trt_runtime.execution import conversion as at_load
from tvm_trt_runtime.system.notices import warn_once

from .. import frontends, offloading
from ..byoc import packing
from ..options import Options
from ..partitioning.table import Request
from ..stubs import CODEGEN
from . import conversion, settings
from .late_settings import with_settings

# This says so if there is no TVM.
frontends.frontend()

from . import targets  # noqa: E402

__all__ = [
    "get_tensorrt_remove_no_mac_subgraphs",
    "get_tensorrt_target",
    "get_tensorrt_use_fp16",
    "get_tensorrt_use_implicit_batch_mode",
    "get_tensorrt_version",
    "is_tensorrt_compiler_enabled",
    "is_tensorrt_runtime_enabled",
    "partition_for_tensorrt",
    "pattern_table",
    "prune_tensorrt_subgraphs",
]

_hooks = importlib.import_module(f".{bridge.installed_frontend()}_hooks", __name__)
at_load.converter = conversion.executor_for
packing.ADJUSTMENTS.append(lambda container: with_settings(container, _hooks.settings_of_build()))

_CODEGEN = CODEGEN if _hooks.HAS_OWN_CODEGEN else targets.KIND
frontends.frontend().register_codegen(_CODEGEN)
frontends.frontend().register_patterns(_CODEGEN)


def pattern_table() -> list[Any]:
    """`tvm_trt.pattern_table()`, under the name "tensorrt" unless TVM has its own."""
    return frontends.frontend().pattern_table(_CODEGEN)


def partition_for_tensorrt(
    mod: Any,
    params: Mapping[str, Any] | None = None,
    target: Any = None,
    *,
    options: Options | None = None,
    **keywords: Any,
) -> Any:
    """A copy of a Relay or Relax module in which all that TensorRT can run is offloaded to it.

    The settings come from `target`, which is of the kind "tensorrt", and from keywords of the
    same names. `options` adds what TVM's integration has no setting for.
    """
    if "version" in keywords:
        # The name that TVM's tutorial gives it.
        keywords["tensorrt_version"] = keywords.pop("version")
    given = {} if target is None else targets.settings_of(target)
    with _hooks.taking_scoped_settings() as scoped:
        chosen = settings.as_options(scoped | given | settings.checked(keywords), options)
        request = Request(codegen=_CODEGEN, offloads_reshapes=True)
        return offloading.partition_as_requested(mod, params, chosen, request)


def prune_tensorrt_subgraphs(mod: Any) -> Any:
    """Returns `mod`, since no partition is made that would have to be taken back."""
    warn_once(
        "prune_tensorrt_subgraphs has no effect. "
        "Give remove_no_mac_subgraphs to partition_for_tensorrt.",
    )
    return mod


def is_tensorrt_compiler_enabled() -> bool:
    """Always true: the codegen is Python, and needs no build flag of TVM's."""
    return True


def is_tensorrt_runtime_enabled() -> bool:
    """Whether TensorRT is installed. That says nothing of a GPU."""
    return settings.has_tensorrt()


def get_tensorrt_target() -> Any:
    """The current target if it is of the kind "tensorrt", and otherwise the default one."""
    return targets.current()


def get_tensorrt_version() -> tuple[int, int, int]:
    """The version that the current target names, or else that of the installed TensorRT."""
    version = get_tensorrt_target().attrs["tensorrt_version"]
    if not len(version):
        from tvm_trt_runtime.tensorrt.api import VERSION

        version = re.findall(r"\d+", VERSION)
    return int(version[0]), int(version[1]), int(version[2])


def get_tensorrt_use_implicit_batch_mode() -> bool:
    return bool(get_tensorrt_target().attrs["use_implicit_batch"])


def get_tensorrt_remove_no_mac_subgraphs() -> bool:
    return bool(get_tensorrt_target().attrs["remove_no_mac_subgraphs"])


def get_tensorrt_use_fp16() -> bool:
    return bool(get_tensorrt_target().attrs["use_fp16"])
