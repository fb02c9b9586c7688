"""The kernels of our own, which NVRTC compiles for each shape."""

from collections.abc import Mapping
from importlib import resources

from ...cuda import nvrtc
from .. import cache


def compiled(name: str, macros: Mapping[str, object], architecture: str) -> bytes:
    """The cubin of `name`.cu, from the cache if it is there."""
    files = (resources.files(__package__) / f"{each}.cu" for each in ("instructions", name))
    source = "".join(each.read_text() for each in files)
    entry = f"{cache.cache_key(source, macros, architecture)}.kernels"
    if not (cubin := cache.read_entry(entry)):
        cache.write_entry(entry, cubin := nvrtc.cubin_of(source, macros, architecture))
    return cubin
