"""How much data a partitioned Relay module puts into a library."""

import math
from typing import Any

import tvm
from tvm import relay

from .codegen import container_tensor


def data_bytes(mod: Any) -> int:
    found: list[Any] = []
    for function in mod.functions.values():
        if isinstance(function, relay.Function):
            relay.analysis.post_order_visit(function, found.append)
    arrays = [container_tensor(mod), *(e.data for e in found if isinstance(e, relay.Constant))]
    return sum(math.prod(each.shape) * tvm.DataType(each.dtype).bits // 8 for each in arrays)
