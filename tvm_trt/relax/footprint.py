"""How much data a partitioned Relax module puts into a library."""

from typing import Any

import tvm
import tvm_ffi
from tvm import relax

from .codegen import stored_container
from .expressions import constant_array


def data_bytes(mod: Any) -> int:
    found: list[Any] = []
    for function in mod.functions.values():
        if isinstance(function, relax.Function):
            tvm_ffi.structural_walk(function.body, (tvm.ir.GenericConst, found.append))
    arrays = [constant_array(each) for each in set(found) if isinstance(each.ty, relax.TensorType)]
    return sum(array.nbytes for array in (stored_container(mod), *arrays))
