"""Decides which dynamic sizes get kernels of their own.

Those are up to three times as fast as the kernels for any size, and round differently. The choice
follows from the sizes of the calls alone, so a CUDA graph changes no result.
"""

import threading
from collections.abc import Hashable

from ..cuda.graphs.graph_cache import Sightings, sightings_before_recording

# Each set of sizes stalls one call, and grows the cache. None gives way to a later one: calls that
# a graph replays do not come here, so which are still in use is not known.
MAX_SPECIALIZED = 64


class RecurringSizes:
    def __init__(self) -> None:
        self._chosen: set[Hashable] = set()
        self._sightings = Sightings()
        self._lock = threading.Lock()

    def note(self, shapes: Hashable) -> bool:
        """Count a call, and tell whether it is to use kernels for just these shapes."""
        if shapes not in self._chosen:
            with self._lock:
                # No later than the first graph, which keeps the kernels that it is recorded with.
                is_due = self._sightings.add(shapes) >= sightings_before_recording(True)
                if is_due and len(self._chosen) < MAX_SPECIALIZED:
                    self._chosen.add(shapes)
        return shapes in self._chosen
