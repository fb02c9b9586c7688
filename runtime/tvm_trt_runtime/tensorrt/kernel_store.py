"""Keeps an engine's compiled kernels in the cache, apart for each set of input shapes.

TensorRT-RTX 1.6 may take a kernel that it specialized for one shape from its cache for another.
The results are then wrong, or the call faults. So no cache is specialized for two.
"""

import hashlib
from collections.abc import Callable

from . import api, cache

# Those of the inputs that an engine binds. None stands for the kernels that every context starts
# with, which are all that an engine of fixed shapes has.
Shapes = tuple[tuple[int, ...], ...] | None


def entry_name(key: str, shapes: Shapes) -> str:
    """The native runtime has the same names."""
    sizes = "".join(";" + "".join(f"{size}," for size in shape) for shape in shapes or ())
    return f"{hashlib.sha256((key + sizes).encode()).hexdigest()}.kernels"


class ShapeKernels:
    """Those of one context. `load` gives TensorRT what is stored, which it may reject."""

    def __init__(
        self, key: str, shapes: Shapes, load: Callable[[bytes | None], api.Kernels]
    ) -> None:
        self.shapes, self._key = shapes, key
        self._unstored: list[Shapes] = []
        for wanted in dict.fromkeys((shapes, None)):
            self.compiled = load(cache.read_entry(entry_name(key, wanted)))
            if self.compiled.were_stored:
                break
            self._unstored.append(wanted)

    def store(self, shapes: Shapes) -> None:
        """With None before the context has run, and with its shapes afterwards."""
        if shapes in self._unstored:
            self._unstored.remove(shapes)
            if serialized := self.compiled.serialized():
                cache.write_entry(entry_name(self._key, shapes), serialized)
