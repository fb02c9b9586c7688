"""A TensorRT back end for Apache TVM."""

from tvm_trt_runtime import Model, TvmTrtError, __version__, load

from .building import CompiledModel
from .compiler import compile
from .frontends import partition_for_tensorrt, partition_report
from .options import Options
from .report import Report

__all__ = [
    "CompiledModel",
    "Model",
    "Options",
    "Report",
    "TvmTrtError",
    "__version__",
    "compile",
    "load",
    "partition_for_tensorrt",
    "partition_report",
]
