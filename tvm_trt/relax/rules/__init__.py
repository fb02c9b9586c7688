"""The rules for Relax ops, a file per family. Importing a family registers it."""

from .table import RULES

RULES.import_families(__name__)

__all__ = ["RULES"]
