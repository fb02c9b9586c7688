"""Targets of the kind "tensorrt", which a TVM has only if it was built with its own integration."""

import json
import shlex
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from tvm.target import Target

from tvm_trt_runtime.errors import OptionsError

from .settings import DEFAULTS, Settings, changed, checked

KIND = "tensorrt"
IS_KNOWN_TO_TVM: bool = KIND in Target.list_kinds()


class StandIn(Target):
    """Python cannot register a kind, so to TVM this is an `ext_dev` with the settings as a key."""

    __slots__ = ()

    def __init__(self, target: Any = KIND, host: Any = None) -> None:
        if host is not None:
            raise OptionsError("give the host to the cuda target, not to the tensorrt one")
        super().__init__({"kind": "ext_dev", "keys": [KIND, json.dumps(settings_of(target))]})

    @property
    def kind(self) -> Any:
        return SimpleNamespace(name=KIND)

    @property
    def attrs(self) -> Settings:
        return DEFAULTS | settings_of(self)

    def __repr__(self) -> str:
        flags = (
            f" -{name}={','.join(map(str, value)) if isinstance(value, tuple) else value}"
            for name, value in settings_of(self).items()
        )
        return KIND + "".join(flags)

    __str__ = __repr__


def is_stand_in(target: Any) -> bool:
    """One that has passed through TVM's C++ is a plain `Target` again."""
    return isinstance(target, Target) and list(target.keys)[:1] == [KIND] and len(target.keys) == 2


def is_tensorrt(target: Any) -> bool:
    """`target` is a `Target`, or the string or dict from which TVM makes one."""
    if isinstance(target, Target):
        return is_stand_in(target) or target.kind.name == KIND
    if isinstance(target, str):
        return target.split()[:1] == [KIND]
    return isinstance(target, Mapping) and target.get("kind") == KIND


def settings_of(target: Any) -> Settings:
    if not is_tensorrt(target):
        raise OptionsError(f'the target must be of the kind "{KIND}", not {str(target)!r}')
    if is_stand_in(target):
        return checked(json.loads(str(target.keys[1])))
    if isinstance(target, Target):
        return changed(target.attrs, DEFAULTS)
    if isinstance(target, str):
        return checked(_flags(target))
    return checked({name: value for name, value in target.items() if name != "kind"})


def current() -> Any:
    target = Target.current(allow_none=True)
    if is_stand_in(target):
        return StandIn(target)
    if is_tensorrt(target):
        return target
    return Target(KIND) if IS_KNOWN_TO_TVM else StandIn()


def _flags(text: str) -> dict[str, str]:
    try:
        parts = [word.lstrip("-").partition("=") for word in shlex.split(text)[1:]]
    except ValueError as error:
        raise OptionsError(f"the target {text!r} cannot be read: {error}") from None
    return {name: value if equals else "true" for name, equals, value in parts}
