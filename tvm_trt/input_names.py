"""Gives each input of a module a name of its own: TVM tells them apart by identity, we by name."""

import itertools
import logging
from collections import Counter
from collections.abc import Collection
from typing import Any

from tvm_trt_runtime.errors import ModelError

from .frontends import frontend

_log = logging.getLogger("tvm_trt")


def with_distinct_inputs(mod: Any, weights: Collection[str] = ()) -> Any:
    """Of several parameters of `main` called "x", the later ones become "x_1", "x_2" and so on."""
    front = frontend()
    names = front.parameter_names(mod)
    repeated = [name for name, count in Counter(names).items() if count > 1]
    taken = {*names, *weights}
    renamed: dict[int, str] = {}
    for name in repeated:
        if name in weights:
            raise ModelError(
                f"params has {name!r}, and main has several parameters of that name: "
                "give each a name of its own"
            )
        free = (new for n in itertools.count(1) if (new := f"{name}_{n}") not in taken)
        later = [place for place, each in enumerate(names) if each == name][1:]
        renamed.update(zip(later, free, strict=False))
        listed = ", ".join(repr(renamed[place]) for place in later)
        _log.warning("Several parameters of main are named %r. The later are now %s.", name, listed)
    return front.rename_parameters(mod, renamed) if renamed else mod
