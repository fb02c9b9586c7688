"""Takes apart a kernel of one loop nest, and compares it with what TOPI generates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tvm
import tvm_ffi
from tvm import relax, tirx
from tvm.relax.utils import gen_call_tir_inputs

# What TVM raises for an op or an expression that it does not accept.
REFUSALS = (ArithmeticError, RuntimeError, TypeError, ValueError)
# Stands for a dynamic size while an index is probed. It is far above any amount of padding.
_LARGE = 1 << 20


@dataclass(frozen=True)
class Kernel:
    function: Any
    # A Relax variable for each input. Its shape is the kernel's, which may be more general
    # than the caller's.
    inputs: list[Any]
    shape: list[Any]
    # The block's variables: the axes of the result, and then those of a reduction.
    axes: list[Any]
    value: Any
    loads: list[Any]

    def is_made_by(self, generator: Callable[..., Any], *args: Any) -> bool:
        """Whether `emit_te(generator, *args)` gives this very kernel, but for names.

        TOPI's C++ operators may crash on arguments that make no sense, so check those first.
        """
        try:
            generated = gen_call_tir_inputs(generator, *args)[0]
        except REFUSALS:
            return False
        return bool(tvm_ffi.structural_equal(_comparable(self.function), _comparable(generated)))


def read_kernel(function: Any) -> Kernel | None:
    """None unless one block computes its one result, and reads each input once, in order."""
    buffers = list(filter(_is_buffer, function.params))
    blocks = find(function.body, tvm.s_tir.SBlock)
    if len(buffers) < 2 or not 1 <= len(blocks) <= 2:
        return None
    (*sources, result), block = buffers, blocks[0]
    if not isinstance(block.body, tirx.BufferStore) or len(block.iter_vars) < len(result.ty.shape):
        return None
    inputs = [relax.Var(s.name, relax.TensorType(list(s.ty.shape), s.ty.dtype)) for s in sources]
    axes, value = [each.var for each in block.iter_vars], block.body.value
    loads = [load for load in find(value, tvm.ir.TensorLoad) if not load.source.same_as(result)]
    if len(loads) != len(sources) or not all(map(_reads, loads, sources)):
        return None
    return Kernel(function, inputs, list(result.ty.shape), axes, value, loads)


def find(root: Any, kind: Any) -> list[Any]:
    """Every occurrence of this kind of node, inner ones first."""
    found: list[Any] = []
    tvm_ffi.structural_walk(root, (kind, found.append))
    return found


def probe(expr: Any, axis: Any = None, position: int = 0) -> int:
    """What an index or a size is at one position of an axis. It serves for guesses only."""

    def number(variable: Any) -> Any:
        if not tvm.ir.is_prim_var(variable):
            return variable
        return tirx.const(position if variable.same_as(axis) else _LARGE, variable.ty.dtype)

    try:
        value = tvm.sym.Analyzer().simplify(tvm_ffi.structural_map(expr, (tvm.ir.Var, number)))
    except REFUSALS:
        return 0
    return int(value) if isinstance(value, tirx.IntImm) else 0


def _reads(load: Any, buffer: Any) -> bool:
    return bool(load.source.same_as(buffer))


def _is_buffer(param: Any) -> bool:
    return not tvm.ir.is_prim_var(param)


def _comparable(function: Any) -> Any:
    """Without attributes, and with the sizes in order: `emit_te` takes them from a set."""
    sizes = iter(sorted(filter(tvm.ir.is_prim_var, function.params), key=lambda size: size.name))
    params = [param if _is_buffer(param) else next(sizes) for param in function.params]
    return tirx.PrimFunc(params, function.body)
