"""What runs where, and why."""

from .advice import Remedy
from .dump import read_dump
from .summary import Fallback, Partition, Report, summarize

__all__ = ["Fallback", "Partition", "Remedy", "Report", "read_dump", "summarize"]
