"""The two loops over a module's functions that our GPU passes share."""

from collections.abc import Callable
from typing import Any

import tvm
from tvm import relax, tirx


def kernel_pass(change: Callable[[Any], Any]) -> Any:
    """Decorates a function from kernel to kernel, and makes it a pass over all of them."""

    def apply(mod: Any, context: Any) -> Any:
        result = mod.clone()
        for variable, function in mod.functions_items():
            if isinstance(function, tirx.PrimFunc):
                result[variable] = change(function)
        return result

    return tvm.transform.module_pass(apply, opt_level=0, name=change.__name__)


def mutated(mod: Any, mutator: Any) -> Any:
    """`mod` after a mutator of its own has visited each Relax function."""
    for variable, function in mod.functions_items():
        if isinstance(function, relax.Function):
            mutator.builder_.update_func(variable, mutator.visit_expr(function))
    return mutator.builder_.get()
