"""What runs where, and why."""

from .summary import Fallback, Partition, Report, summarize

__all__ = ["Fallback", "Partition", "Report", "summarize"]
