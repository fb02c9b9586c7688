"""Seeded inputs."""

import zlib

import numpy as np

from tvm_trt_runtime.ir.dtypes import to_numpy


def random(*shape, dtype="float32", low=None, high=None, seed=0):
    """Normal floats, small integers or booleans. `low` and `high` (excluded) make them uniform."""
    rng = np.random.default_rng(zlib.crc32(repr((shape, dtype, low, high, seed)).encode()))
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if "int" in dtype:
        low = (0 if dtype.startswith("u") else -9) if low is None else low
        return np.asarray(rng.integers(low, 10 if high is None else high, shape), dtype)
    values = rng.standard_normal(shape) if low is None else rng.uniform(low, high, shape)
    return np.asarray(values).astype(to_numpy(dtype))
