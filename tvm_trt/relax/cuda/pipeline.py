"""TVM's pipeline for CUDA, changed so that its kernels are parallel and fit in a CUDA graph."""

from typing import Any

import tvm
from tvm.relax.backend.cuda import pipeline as stages

from .empty_constants import allocate_empty_constants
from .empty_launches import skip_empty_launches
from .identifiers import plain_identifiers, plain_kernel_names
from .kernels.table import use_gpu_forms
from .kernels.trimming import trim_outputs_last
from .ops import replace_serial_ops
from .precise_math import use_precise_math
from .schedules import schedule_kernels
from .workspaces import lift_workspaces


def cuda_pipeline(target: Any, *after_allocation: Any) -> Any:
    legalizing = stages.legalize_passes(target)
    return tvm.transform.Sequential(
        [
            replace_serial_ops,
            *stages.library_dispatch_passes(target),
            *(each for each in legalizing if each.info.name != "ApplyDefaultSchedule"),
            use_gpu_forms,
            schedule_kernels,
            use_precise_math,
            plain_kernel_names,
            lift_workspaces,
            trim_outputs_last,
            *stages.dataflow_lower_passes(target),
            allocate_empty_constants,
            *after_allocation,
            skip_empty_launches,
            *stages.finalize_passes(target),
            plain_identifiers,
        ]
    )
