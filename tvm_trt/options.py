"""The options of a compilation."""

import dataclasses
import json
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tvm_trt_runtime import records
from tvm_trt_runtime.errors import OptionsError
from tvm_trt_runtime.subgraph import Bounds, TensorSpec

PRECISIONS = ("fp32",)
# TensorRT's limit for one dimension of a profile.
_MAX_SIZE = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to compile a model.

    precision: the float type that TensorRT computes in.
    dims: (min, opt, max) for named dimensions, or one size that fixes a dimension.
    shapes: for inputs by name, a shape that fixes the input, or its (min, opt, max) shapes.
    prove_partitions: build every partition now, and leave to TVM what TensorRT refuses.
    """

    precision: str = "fp32"
    dims: Mapping[str, int | Sequence[int]] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int] | Sequence[Sequence[int]]] = field(default_factory=dict)
    prove_partitions: bool = False

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise OptionsError(
                f"precision is {self.precision!r}, expected one of {', '.join(PRECISIONS)}"
            )
        for name, check in (("dims", _dim_bounds), ("shapes", _shape_bounds)):
            given = getattr(self, name)
            if not isinstance(given, Mapping):
                raise OptionsError(f"{name} must be a dict by name, not {given!r}")
            for key, value in given.items():
                check(f"{name}[{key!r}]", value)
            object.__setattr__(self, name, {key: _frozen(value) for key, value in given.items()})

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = json.loads(records.to_json(self))
        return data


def input_bounds(options: Options, inputs: Sequence[TensorSpec]) -> dict[str, Bounds]:
    """The bounds that `options` put on the dynamic sizes of a model's inputs, by label."""
    labels = {size for spec in inputs for size in spec.shape or () if isinstance(size, str)}
    bounds = {}
    for label, value in options.dims.items():
        if label not in labels:
            known = ", ".join(sorted(labels)) or "none"
            raise OptionsError(f"no input has a dimension {label!r}; the dynamic ones are: {known}")
        bounds[label] = _dim_bounds(label, value)
    specs = {spec.name: spec for spec in inputs}
    for name, shapes in options.shapes.items():
        if name not in specs:
            raise OptionsError(f"there is no input {name!r}; the inputs are: {', '.join(specs)}")
        declared, wanted = specs[name].shape, _shape_bounds(name, shapes)
        if declared is None or len(declared) != len(wanted):
            rank = "an unknown number of" if declared is None else len(declared)
            raise OptionsError(f"input {name!r} has {rank} dimensions, not {len(wanted)}")
        for axis, (size, limit) in enumerate(zip(declared, wanted, strict=True)):
            fixed = Bounds(size, size, size) if isinstance(size, int) else None
            if (other := fixed or bounds.setdefault(str(size), limit)) != limit:
                raise OptionsError(
                    f"axis {axis} of input {name!r} cannot be {_show(limit)}: "
                    f"{'the model fixes it at' if fixed else f'{size!r} is also'} {_show(other)}"
                )
    return bounds


def _show(bounds: Bounds) -> str:
    sizes = dataclasses.astuple(bounds)[:3]
    return str(bounds.min) if bounds.min == bounds.max else ":".join(map(str, sizes))


def _is_size(value: Any) -> bool:
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    return is_integer and 0 <= value <= _MAX_SIZE


def _frozen(value: Any) -> Any:
    return int(value) if _is_size(value) else tuple(map(_frozen, value))


def _dim_bounds(where: str, value: Any) -> Bounds:
    sizes = (value,) * 3 if _is_size(value) else value
    if not (isinstance(sizes, Sequence) and len(sizes) == 3 and all(map(_is_size, sizes))):
        raise OptionsError(f"{where} must be a size or (min, opt, max), not {value!r}")
    if not sizes[0] <= sizes[1] <= sizes[2]:
        raise OptionsError(f"{where} must have min <= opt <= max, not {value!r}")
    return Bounds(int(sizes[0]), int(sizes[1]), int(sizes[2]))


def _shape_bounds(where: str, value: Any) -> list[Bounds]:
    if isinstance(value, Sequence):
        if all(map(_is_size, value)):
            return [_dim_bounds(where, size) for size in value]
        is_three_shapes = len(value) == 3 and all(isinstance(shape, Sequence) for shape in value)
        if is_three_shapes and len({len(shape) for shape in value}) == 1:
            return [_dim_bounds(where, sizes) for sizes in zip(*value, strict=True)]
    raise OptionsError(f"{where} must be a shape or (min, opt, max) shapes, not {value!r}")
