"""TVM's pipeline for CUDA, with a schedule for the kernels that it leaves without one."""

from typing import Any

import tvm
import tvm_ffi
from tvm import tirx
from tvm.relax.backend.cuda import pipeline as stages

from .identifiers import plain_identifiers


def cuda_pipeline(target: Any) -> Any:
    return tvm.transform.Sequential(
        [
            *stages.library_dispatch_passes(target),
            *stages.legalize_passes(target),
            _run_unscheduled_kernels_in_one_thread,
            *stages.dataflow_lower_passes(target),
            *stages.finalize_passes(target),
            plain_identifiers,
        ]
    )


@tvm.transform.module_pass(opt_level=0)
def _run_unscheduled_kernels_in_one_thread(mod: Any, context: Any) -> Any:
    """Some ops have only loops for the CPU, which would read GPU memory and crash the process."""
    result = mod.clone()
    for variable, function in mod.functions_items():
        if isinstance(function, tirx.PrimFunc) and _runs_on_the_host(function):
            result[variable] = function.with_body(_in_one_thread(function.body))
    return result


def _runs_on_the_host(function: Any) -> bool:
    if "tirx.is_host_func" in function.attrs:
        return False
    launches = []

    def visit(node: Any) -> None:
        is_thread = isinstance(node, tirx.For) and node.kind == tirx.ForKind.THREAD_BINDING
        is_launch = isinstance(node, tirx.AttrStmt) and node.attr_key == "thread_extent"
        is_library_call = isinstance(node, tvm.ir.Call) and "packed" in getattr(node.op, "name", "")
        if is_thread or is_launch or is_library_call:
            launches.append(node)

    tvm_ffi.structural_walk(function.body, visit)
    return not launches


def _in_one_thread(body: Any) -> Any:
    def serial(loop: Any) -> Any:
        return tirx.For(loop.loop_var, loop.min, loop.extent, tirx.ForKind.SERIAL, loop.body)

    body = tvm_ffi.structural_map(body, (tirx.For, serial))
    thread = tirx.IterVar((0, 1), "thread", tirx.IterVar.ThreadIndex, "threadIdx.x")
    return tirx.AttrStmt(thread, "thread_extent", 1, body)
