"""TVM folds a kernel with an empty result into a constant, and cannot load a library with one."""

from typing import Any

import tvm
from tvm import relax

from .module_passes import mutated


@tvm.transform.module_pass(opt_level=0)
def allocate_empty_constants(mod: Any, context: Any) -> Any:
    return mutated(mod, _Allocator(mod))


@relax.expr_functor.mutator
class _Allocator(relax.PyExprMutator):
    def visit_generic_const_(self, constant: Any) -> Any:
        kind = constant.ty
        if not isinstance(kind, relax.TensorType) or all(map(int, kind.shape.values)):
            return constant
        return self.builder_.emit(relax.op.builtin.alloc_tensor(kind.shape, kind.dtype.dtype, 0))
