"""Renames the parameters of a Relax module's main function."""

from collections.abc import Mapping
from typing import Any

import tvm_ffi
from tvm import relax

from .interface import main_function, with_main


def parameter_names(mod: Any) -> list[str]:
    main = main_function(mod)
    return [] if main is None else [variable.name for variable in main.params]


def rename_parameters(mod: Any, names: Mapping[int, str]) -> Any:
    """A copy of `mod`. `names` is by position."""
    main = main_function(mod)
    replaced = {main.params[at]: relax.Var(name, main.params[at].ty) for at, name in names.items()}
    # Unlike Relax's own substitution, this keeps the spans, which hold the names of nodes.
    return with_main(mod, tvm_ffi.structural_map(main, (relax.Var, lambda v: replaced.get(v, v))))
