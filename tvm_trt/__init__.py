"""A TensorRT back end for Apache TVM."""

from tvm_trt_runtime import Model, TvmTrtError, __version__, build_engines, load

from .building import CompiledModel
from .compiler import compile
from .frontends import partition_for_tensorrt, partition_report
from .options import Options
from .report import Report
from .verification import Verification, verify

__all__ = [
    "CompiledModel",
    "Model",
    "Options",
    "Report",
    "TvmTrtError",
    "Verification",
    "__version__",
    "build_engines",
    "compile",
    "load",
    "partition_for_tensorrt",
    "partition_report",
    "verify",
]
