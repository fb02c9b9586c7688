"""Checks new weights against a library's manifest, and puts them into its subgraphs."""

import dataclasses
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .cuda.dlpack import host_array, is_torch_tensor
from .errors import InputError, UnavailableError
from .format import pages
from .format.bundle import Bundle, Manifest, WeightSpec
from .format.weight_transforms import replay
from .ir import Subgraph, Weight
from .system.lfs import is_lfs_pointer, lfs_pointer_message

_log = logging.getLogger("tvm_trt")

# Arrays by their names in the model, or the path of a safetensors file.
Weights = Mapping[str, Any] | str | os.PathLike[str]


def completed(bundle: Bundle, weights: Weights | None) -> tuple[Subgraph, ...]:
    """The subgraphs of a library that is loaded with `weights`."""
    manifest = bundle.manifest
    arrays = {} if weights is None else checked(manifest, weights)
    missing = [name for name in manifest.left_out() if name not in arrays]
    if missing:
        if weights is None:
            raise InputError(
                "the library was compiled without its weights: give them to tvm_trt.load"
            )
        raise InputError(f"the library holds no weights, and {_some(missing)} not given")
    return substituted(bundle.subgraphs, arrays)


def checked(manifest: Manifest, weights: Weights) -> dict[str, np.ndarray]:
    """The arrays to put in. One that cannot be refitted passes only if it has not changed."""
    if isinstance(weights, str | os.PathLike):
        weights = _read_safetensors(weights, manifest)
    if not isinstance(weights, Mapping):
        raise InputError("weights are a dict of arrays by name, or the path of a safetensors file")
    arrays: dict[str, np.ndarray] = {}
    given_as: dict[str, str] = {}
    for name, given in weights.items():
        source = manifest.weight_names.resolve(name)
        if (spec := manifest.weights.get(source)) is None:
            if name in manifest.weight_names.unused:
                continue
            raise InputError(f"the compiled model has no weight {name!r}")
        array = _as_array(name, given, spec)
        if spec.refusal is not None:
            if Weight(array).key != spec.key:
                raise InputError(f"weight {name!r} cannot be changed: {spec.refusal}")
        elif source not in arrays:
            arrays[source], given_as[source] = array, name
        elif not _have_equal_bits(array, arrays[source]):
            raise InputError(
                f"{given_as[source]!r} and {name!r} are one tied weight in the compiled model, "
                "and were given different values"
            )
    return arrays


def substituted(
    subgraphs: Sequence[Subgraph], arrays: Mapping[str, np.ndarray]
) -> tuple[Subgraph, ...]:
    """Subgraphs with copies of `arrays` as weights. Those that use none are the same objects."""
    if not arrays:
        return tuple(subgraphs)
    stored = [w for subgraph in subgraphs for w in subgraph.weights() if w.source in arrays]
    forms = {_form(weight): weight for weight in stored}
    copies = pages.private_copies([replay(w, arrays[str(w.source)]) for w in forms.values()])
    made = {
        form: Weight(data, old.source, old.transforms)
        for (form, old), data in zip(forms.items(), copies, strict=True)
    }
    return tuple(s.with_weights(lambda w: made.get(_form(w), w)) for s in subgraphs)


def named_for_refit(subgraph: Subgraph, manifest: Manifest) -> Subgraph:
    """A refittable engine is so in the weights that have a name, so take it from all others."""
    names = manifest.refittable()
    return subgraph.with_weights(
        lambda weight: (
            weight if weight.source in names else dataclasses.replace(weight, source=None)
        )
    )


def _form(weight: Weight) -> tuple[object, ...]:
    return weight.source, weight.transforms, weight.data.shape, weight.data.dtype


def _have_equal_bits(left: np.ndarray, right: np.ndarray) -> bool:
    """As floats, a NaN would differ from itself."""
    bits = f"u{left.itemsize}"
    return np.array_equal(left.view(bits), right.view(bits))


def _as_array(name: str, given: Any, spec: WeightSpec) -> np.ndarray:
    try:
        # A state_dict is on the device of its model.
        array = host_array(given.cpu().to_dense() if is_torch_tensor(given) else given)
    except (ValueError, TypeError, BufferError, RuntimeError) as error:
        raise InputError(f"weight {name!r} cannot be read as a host array: {error}") from None
    if (str(array.dtype), array.shape) != (spec.dtype, spec.shape):
        raise InputError(
            f"weight {name!r} is {array.dtype}{list(array.shape)}, "
            f"expected {spec.dtype}{list(spec.shape)}"
        )
    return array


def _read_safetensors(path: str | os.PathLike[str], manifest: Manifest) -> dict[str, np.ndarray]:
    try:
        import safetensors
    except ImportError as error:
        raise UnavailableError(f"{error}. Install it with: pip install safetensors") from None
    if is_lfs_pointer(path):
        raise InputError(lfs_pointer_message(path))
    known = manifest.weight_names
    try:
        with safetensors.safe_open(os.fspath(path), framework="numpy") as file:
            names = list(file.keys())
            used = [name for name in names if known.resolve(name) in manifest.weights]
            arrays = {name: file.get_tensor(name) for name in used}
    except (OSError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot read {path} as a safetensors file: {error}") from None
    # A checkpoint often holds more than inference uses.
    if unknown := [name for name in names if name not in arrays and name not in known.unused]:
        if not arrays:
            raise InputError(f"{path} has no weight of this model: {_some(unknown)} unknown")
        _log.warning("%s: %s no weight of the compiled model, and ignored.", path, _some(unknown))
    return arrays


def _some(names: Sequence[str]) -> str:
    return f"{names[0]!r} and {len(names) - 1} more are" if names[1:] else f"{names[0]!r} is"
