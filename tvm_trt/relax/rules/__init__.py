"""The rules for Relax ops, a file per family. Importing a family registers it."""

from ...lowering import ops
from .table import RULES

RULES.import_families(ops.__name__)
RULES.import_families(__name__)

__all__ = ["RULES"]
