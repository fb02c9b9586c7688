"""Registers the codegen and the patterns with TVM, as soon as a program has imported that.

Importing TVM's compiler is slow, and a program that only runs libraries does without it.
"""

import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from tvm_trt_runtime import bridge

from .frontends import frontend
from .offloading import partition_for_tvmc
from .stubs import CODEGEN


class _AfterImport:
    """A finder that leaves the work to Python's own, and calls back when that is done."""

    def __init__(self, name: str, callback: Callable[[ModuleType], object]) -> None:
        self._name, self._callback = name, callback

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if name != self._name or not (spec := importlib.machinery.PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            self._callback(module)

        loader.exec_module = exec_module
        return spec


def _after_import(name: str, callback: Callable[[ModuleType], object]) -> None:
    if module := sys.modules.get(name):
        callback(module)
    else:
        sys.meta_path.insert(0, _AfterImport(name, callback))


def _register_with_tvmc(targets: Any) -> None:
    # Later versions also ask whether a target is the default, and for its default options.
    entry = {"config_key": None, "pass_default": False, "default_target": None}
    targets.REGISTERED_CODEGEN[CODEGEN] = entry | {"pass_pipeline": partition_for_tvmc}


def register() -> None:
    has_relay = bridge.installed_frontend() == "relay"
    _after_import("tvm.relay" if has_relay else "tvm", lambda _: frontend())
    if has_relay:
        _after_import("tvm.driver.tvmc.composite_target", _register_with_tvmc)
