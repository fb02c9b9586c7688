"""What runs where, and why."""

from .dump import read_dump
from .entries import Fallback, Partition, Remedy
from .summary import Report, summarize

__all__ = ["Fallback", "Partition", "Remedy", "Report", "read_dump", "summarize"]
