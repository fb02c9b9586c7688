"""Inputs for a model of which only the manifest is known."""

import numpy as np

from .dtypes import to_numpy
from .errors import InputError
from .subgraph import Manifest

_DEFAULT_SIZE = 4


def seeded_sample(manifest: Manifest) -> dict[str, np.ndarray]:
    """Normal floats, and integers that are 0 or 1, which serve as indices and as masks."""
    random = np.random.default_rng(0)
    sample = {}
    for spec in manifest.inputs:
        if spec.dtype is None or spec.shape is None:
            raise InputError(f"the model does not give the type of {spec.name!r}, so pass inputs")
        sizes = {label: bounds.opt for label, bounds in manifest.bounds.items()}
        shape = [s if isinstance(s, int) else sizes.get(s, _DEFAULT_SIZE) for s in spec.shape]
        is_float = "float" in spec.dtype
        values = random.standard_normal(shape) if is_float else random.random(shape) < 0.75
        sample[spec.name] = np.asarray(values).astype(to_numpy(spec.dtype))
    return sample
