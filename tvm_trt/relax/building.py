"""Builds a partitioned Relax module into what can be exported."""

from contextlib import nullcontext
from typing import Any

import tvm
import tvm_ffi
from tvm import relax

from ..stubs import CONTAINER
from ..targets import host_triple
from .codegen import stored_container
from .cuda.pipeline import cuda_pipeline
from .cuda.ptx import kernels_as_ptx
from .expressions import constant_array
from .in_place import cache_reuses, reuse_caches
from .instance_norms import with_wide_instance_norms
from .interface import bind_params
from .loops import with_recursions
from .stubs import compile_stubs


def build(mod: Any, target: Any) -> Any:
    """Compile a partitioned module. The result has `export_library`."""
    if CONTAINER in mod.attrs:
        # With no partition the codegen is never called, yet `load` needs the manifest.
        holder = compile_stubs(stored_container(mod), {}, host_triple(target))
        mod = mod.with_attr("external_mods", [*mod.attrs.get("external_mods", ()), holder])
    mod = with_recursions(mod)
    reuses = cache_reuses(mod)
    with target:
        mod = with_wide_instance_norms(relax.transform.RunCodegen()(mod))
    is_cuda = target.kind.name == "cuda"
    pipeline = cuda_pipeline(target, reuse_caches(reuses)) if is_cuda else "default"
    kernels = kernels_as_ptx(target) if is_cuda else nullcontext()
    with kernels, tvm.transform.PassContext(disabled_pass=_unsafe_passes(mod)):
        return tvm.compile(mod, target=target, relax_pipeline=pipeline)


def _unsafe_passes(mod: Any) -> list[str]:
    """After an `if`, TVM's memory plan reuses storage that only one branch allocated."""
    found: list[Any] = []
    for function in mod.functions.values():
        if isinstance(function, relax.Function):
            tvm_ffi.structural_walk(function.body, (relax.If, found.append))
    return ["StaticPlanBlockMemory"] if found else []


def build_plain(mod: Any, target: Any) -> Any:
    """With TVM alone, as the original that `verify` compares with."""
    return build(bind_params(mod.clone(), {}), target)


def runtime_module(built: Any) -> Any:
    return built.mod


def data_bytes(mod: Any) -> int:
    """How much data the module puts into a library."""
    found: list[Any] = []
    for function in mod.functions.values():
        if isinstance(function, relax.Function):
            tvm_ffi.structural_walk(function.body, (tvm.ir.GenericConst, found.append))
    arrays = [constant_array(each) for each in set(found) if isinstance(each.ty, relax.TensorType)]
    return sum(array.nbytes for array in (stored_container(mod), *arrays))
