"""The front end for Relay. Importing it registers the codegen with TVM."""

from .building import build, build_plain, data_bytes, runtime_module
from .codegen import stored_container, stored_report
from .io_types import retype_main
from .partition import partition_module
from .reader import ops_for_rules
from .renaming import parameter_names, rename_parameters
from .rules import RULES

# These make the module a `Frontend`.
__all__ = [
    "RULES",
    "build",
    "build_plain",
    "data_bytes",
    "ops_for_rules",
    "parameter_names",
    "partition_module",
    "rename_parameters",
    "retype_main",
    "runtime_module",
    "stored_container",
    "stored_report",
]
