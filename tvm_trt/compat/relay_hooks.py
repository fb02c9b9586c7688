"""Lets a TVM with Relay make "tensorrt" targets, and take them in its builds.

Relay shows a codegen no target but that of its own name, so the settings are noted on their way in.
"""

import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tvm.target import Target

from tvm_trt_runtime.errors import OptionsError

from . import targets
from .settings import Settings

HAS_OWN_CODEGEN = targets.IS_KNOWN_TO_TVM

_thread = threading.local()
_plain_targets = Target.canon_multi_target_and_host
_plain_new = Target.__new__


def taking_scoped_settings() -> AbstractContextManager[Settings]:
    return nullcontext(targets.settings_of(targets.current()))


def _new(cls: type, target: Any = None, *others: Any, **keywords: Any) -> Any:
    return _plain_new(targets.StandIn if targets.is_tensorrt(target) else cls)


def _build_targets(target: Any, target_host: Any = None) -> Any:
    """`relay.build` and the VM's compiler both begin with this."""
    given = list(Target.canon_multi_target(target) or ())
    _thread.settings = targets.settings_of(
        next(filter(targets.is_tensorrt, given), targets.current())
    )
    # Beside a target for another device, TVM would put its own ops on the CPU.
    real = [each for each in given if not targets.is_stand_in(each)]
    if given and not real:
        raise OptionsError('a tensorrt target needs another before it, as in ["cuda", target]')
    return _plain_targets(real, target_host)


def settings_of_build() -> Settings:
    return getattr(_thread, "settings", {})


Target.canon_multi_target_and_host = staticmethod(_build_targets)
if not targets.IS_KNOWN_TO_TVM:
    Target.__new__ = _new
