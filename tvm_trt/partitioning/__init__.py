"""Decides what runs where, for both front ends.

A front end reads each straight run of its program into `Step`s, has the `Partitioner` schedule
them, and writes the schedule back in its own IR.
"""

from .partitioner import Interface, Partitioner, collector_paused, partition
from .regions import Region
from .steps import Step, leaves_of, tensors_in

__all__ = [
    "Interface",
    "Partitioner",
    "Region",
    "Step",
    "collector_paused",
    "leaves_of",
    "partition",
    "tensors_in",
]
