"""What runs where, and why."""

from .dump import read_dump
from .summary import Fallback, Partition, Remedy, Report, summarize

__all__ = ["Fallback", "Partition", "Remedy", "Report", "read_dump", "summarize"]
