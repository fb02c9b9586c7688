"""Keeps the names in a model out of generated CUDA source.

TVM names a kernel's variables after the model's tensors and sizes, and prints them as they are.
So "input/0" would not compile, and a crafted name would be code.
"""

import re
from typing import Any

import tvm
import tvm_ffi

from .module_passes import kernel_pass

_NOT_IN_IDENTIFIER = re.compile(r"\W", re.ASCII)


@kernel_pass
def plain_identifiers(function: Any) -> Any:
    renamed: dict[Any, Any] = {}

    def rename(variable: Any) -> Any:
        if variable not in renamed:
            # The prefix keeps a size called "int" or "2d" from being a keyword or a number.
            name = f"v{len(renamed)}_{_NOT_IN_IDENTIFIER.sub('_', variable.name)}"
            plain = tvm.ir.Var(name, variable.ty)
            renamed[variable] = renamed[plain] = plain
        return renamed[variable]

    return tvm_ffi.structural_map(function, (tvm.ir.Var, rename))
