"""Renames the parameters of a Relay module's main function."""

from collections.abc import Mapping
from typing import Any

from tvm import relay

from .modules import shallow_copy


def parameter_names(mod: Any) -> list[str]:
    return [variable.name_hint for variable in shallow_copy(mod)["main"].params]


def rename_parameters(mod: Any, names: Mapping[int, str]) -> Any:
    """A copy of `mod`. `names` is by position."""
    mod = shallow_copy(mod)
    main = mod["main"]
    old = list(main.params)
    replaced = {old[at]: relay.Var(name, old[at].type_annotation) for at, name in names.items()}
    params = [replaced.get(variable, variable) for variable in old]
    body = relay.bind(main.body, replaced)
    mod["main"] = relay.Function(params, body, main.ret_type, main.type_params, main.attrs)
    return mod
