"""Puts kernels into a module in their form for the CPU, and swaps in their form for the GPU."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm import relax, tirx

from ..module_passes import kernel_pass
from .program import Array, Program, root_block

# It gets a `Program`, an `Array` for each input and each output, and its options.
Kernel = Callable[..., None]

_KERNELS: dict[str, Kernel] = {}
_NAME, _OPTIONS = "tvm_trt.kernel", "tvm_trt.kernel_options"
# TVM's number for a function that it must not fuse with others.
_OPAQUE = 8


def kernel(write: Kernel) -> Kernel:
    _KERNELS[write.__name__] = write
    return write


def call_kernel(
    builder: Any, write: Kernel, inputs: Sequence[Any], results: Sequence[Any], **options: Any
) -> Any:
    """A call with these result types. All shapes must be known, and `options` must fit JSON."""
    inputs = [builder.normalize(each) for each in inputs]
    sizes: dict[Any, Any] = {}

    def own(size: Any) -> Any:
        if isinstance(size, tirx.IntImm):
            return size
        return sizes.setdefault(size, tvm.ir.Var(f"size{len(sizes)}", "int64"))

    params = [
        tirx.decl_buffer(list(map(own, kind.shape.values)), kind.dtype.dtype, "tensor", layout=None)
        for kind in [*(each.ty for each in inputs), *results]
    ]
    attrs = {_NAME: write.__name__, _OPTIONS: json.dumps(options), "op_pattern": _OPAQUE}
    function = tirx.PrimFunc(params, tirx.Evaluate(0)).with_attrs(
        {**attrs, "tirx.noalias": True, "tirx.is_scheduled": True, "s_tir": True}
    )
    callee = builder.add_func(_written(function, on_gpu=False), write.__name__)
    return relax.call_tir(callee, inputs, results[0] if len(results) == 1 else list(results))


def is_kernel(function: Any, write: Kernel) -> bool:
    return bool(function.attrs.get(_NAME) == write.__name__)


@kernel_pass
def use_gpu_forms(function: Any) -> Any:
    return _written(function, on_gpu=True) if _NAME in function.attrs else function


def _written(function: Any, on_gpu: bool) -> Any:
    program = Program(on_gpu)
    arrays = [Array(program, param) for param in function.params]
    _KERNELS[function.attrs[_NAME]](program, *arrays, **json.loads(function.attrs[_OPTIONS]))
    return function.with_body(root_block(program.body()))
