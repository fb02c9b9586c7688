"""The front end for Relay. Importing it registers the codegen with TVM."""

from .codegen import build, stored_container, stored_report
from .partition import partition_module

__all__ = ["build", "partition_module", "stored_container", "stored_report"]
