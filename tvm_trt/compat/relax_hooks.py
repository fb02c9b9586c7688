"""Reads the settings from a `PassContext`, which is where a TVM with Relax has them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import tvm
from tvm.ir.transform import PassContext

from . import targets
from .settings import DEFAULTS, Settings, changed, checked, has_tensorrt

_KEY = "relax.ext.tensorrt.options"
_RELAX_DEFAULTS = DEFAULTS | {"tensorrt_version": (6, 0, 1), "use_implicit_batch": False}

_plain_init = PassContext.__init__


@contextmanager
def taking_scoped_settings() -> Iterator[Settings]:
    """They are hidden meanwhile from the float32 build that runs a user's samples."""
    found = settings_of_build()
    with PassContext() if found else nullcontext():
        yield targets.settings_of(targets.current()) | found


def settings_of_build() -> Settings:
    context = PassContext.current()
    if _KEY in context.config:
        stored = context.config[_KEY]
        return changed({name: getattr(stored, name) for name in DEFAULTS}, _RELAX_DEFAULTS)
    notes = (name.removeprefix(_KEY) for name in context.disabled_pass if name.startswith(_KEY))
    return checked(json.loads(next(notes, "{}")))


def _init(
    self: Any,
    opt_level: int = 2,
    required_pass: Any = None,
    disabled_pass: Any = None,
    instruments: Any = None,
    config: Mapping[str, Any] | None = None,
) -> None:
    """Python cannot register a key, so the settings travel as the name of a disabled pass."""
    if config and _KEY in config:
        config = dict(config)
        disabled_pass = [*(disabled_pass or ()), _KEY + json.dumps(checked(config.pop(_KEY)))]
    _plain_init(self, opt_level, required_pass, disabled_pass, instruments, config)


if _KEY not in PassContext.list_configs():
    PassContext.__init__ = _init

HAS_OWN_CODEGEN = tvm.get_global_func(f"relax.ext.{targets.KIND}", True) is not None
if not HAS_OWN_CODEGEN:
    tvm.register_global_func("relax.is_tensorrt_runtime_enabled", has_tensorrt, override=True)
