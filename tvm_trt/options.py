"""The options of a compilation."""

import dataclasses
import json
import numbers
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tvm_trt_runtime.errors import OptionsError
from tvm_trt_runtime.format.bundle import TensorSpec
from tvm_trt_runtime.ir import Bounds
from tvm_trt_runtime.limits import MAX_GIVEN_BUCKETS

PRECISIONS = ("fp32", "fp16", "bf16")
QUANTIZATIONS = ("int8", "fp8")
CALIBRATIONS = ("max", "percentile", "entropy")
SEED_AS_INPUT = "input"

# The path of an .npz file, the arrays of one call by input name, or those of several calls.
Samples = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Mapping[str, Any]]

_LOW_DTYPES = {"fp16": "float16", "bf16": "bfloat16"}
# TensorRT's limit for one dimension of a profile.
_MAX_SIZE = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to compile a model.

    precision: the float type that TensorRT computes in.
    dims: (min, opt, max) for named dimensions, or one size that fixes a dimension.
    shapes: for inputs by name, a shape that fixes the input, or its (min, opt, max) shapes.
    buckets: the sizes that bounded dimensions are padded to, by name. Others follow from their
        bounds. No sizes keep a dimension exact, and {} keeps all.
    keep_in_tvm: nodes that TVM runs, by name (`*` is any text) or by op ("op:nn.softmax").
    min_partition_ops: a partition with fewer ops goes back to TVM.
    require_products: a partition with no convolution or matrix product goes back to TVM.
    require_full_offload: any op that stays in TVM is an error, which gives every reason.
    workspace_bytes: the most scratch memory that one engine may use. None is TensorRT's default.
    prove_partitions: build every partition now, and leave to TVM what TensorRT refuses.
    strip_weights: leave out the weights that can be replaced. `load` must then be given them.
    keep_fp32: nodes that stay in float32, by name (`*` is any text) or by kind ("op:softmax").
    force_low: nodes that take the low type whatever the rules say. `keep_fp32` wins.
    keep_io_types: False makes the model's float32 inputs and outputs take the low type.
    fp32_accumulation: whether matrix products of low operands add up in float32.
    tf32: False gives float32 products all their digits, for three times the work.
    quantize: the 8-bit type of products with a constant weight. It needs `samples`.
    calibration: how the scales of quantized data are found.
    samples: inputs on which to measure ranges, as dicts of arrays or an .npz file.
    seed: what random ops draw from. "input" gives the model one more input, `noise_seed`.
    demote_float64: compute in float32 what the model computes in float64.
    """

    precision: str = "fp32"
    dims: Mapping[str, int | Sequence[int]] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int] | Sequence[Sequence[int]]] = field(default_factory=dict)
    buckets: Mapping[str, Sequence[int]] | None = None
    keep_in_tvm: Sequence[str] = ()
    min_partition_ops: int = 1
    require_products: bool = False
    require_full_offload: bool = False
    workspace_bytes: int | None = None
    prove_partitions: bool = False
    strip_weights: bool = False
    keep_fp32: Sequence[str] = ()
    force_low: Sequence[str] = ()
    keep_io_types: bool = True
    fp32_accumulation: bool = True
    quantize: str | None = None
    calibration: str = "max"
    samples: Samples | None = field(default=None, compare=False, repr=False)
    seed: int | str | None = None
    demote_float64: bool = False
    tf32: bool = True

    def __post_init__(self) -> None:
        _check_choice("precision", self.precision, PRECISIONS)
        _check_choice("quantize", self.quantize, (None, *QUANTIZATIONS))
        _check_choice("calibration", self.calibration, CALIBRATIONS)
        for name in (each.name for each in dataclasses.fields(Options) if each.type is bool):
            if not isinstance(getattr(self, name), bool):
                raise OptionsError(f"{name} must be True or False, not {getattr(self, name)!r}")
        for name in ("keep_in_tvm", "keep_fp32", "force_low"):
            object.__setattr__(self, name, _names(name, getattr(self, name)))
        for name, least in (("min_partition_ops", 1), ("workspace_bytes", 0)):
            if getattr(self, name) is not getattr(Options, name):
                object.__setattr__(self, name, _integer(name, getattr(self, name), least))
        if self.seed not in (None, SEED_AS_INPUT):
            object.__setattr__(self, "seed", _integer('seed, unless it is "input",', self.seed, 0))
        object.__setattr__(self, "samples", repeatable("samples", self.samples))
        self._check_that_all_apply()
        checks = {"dims": _dim_bounds, "shapes": _shape_bounds, "buckets": _check_buckets}
        for name, check in checks.items():
            if (given := getattr(self, name)) is None and name == "buckets":
                continue
            if not isinstance(given, Mapping):
                raise OptionsError(f"{name} must be a dict by name, not {given!r}")
            for key, value in given.items():
                check(f"{name}[{key!r}]", value)
            object.__setattr__(self, name, {key: _frozen(value) for key, value in given.items()})

    @property
    def low_dtype(self) -> str | None:
        """The dtype that `precision` stands for, unless that is float32."""
        return _LOW_DTYPES.get(self.precision)

    def to_dict(self) -> dict[str, Any]:
        """All but the samples, as plain JSON data."""
        names = [each.name for each in dataclasses.fields(Options) if each.name != "samples"]
        data: dict[str, Any] = json.loads(json.dumps({n: getattr(self, n) for n in names}))
        return data

    def _check_that_all_apply(self) -> None:
        if self.keep_in_tvm and self.require_full_offload:
            raise OptionsError("keep_in_tvm contradicts require_full_offload")
        if self.quantize and self.samples is None:
            raise OptionsError(f"quantizing to {self.quantize} needs samples to calibrate on")
        if not self.quantize and self.calibration != CALIBRATIONS[0]:
            raise OptionsError("calibration does nothing without quantize")
        unused = {
            "keep_io_types=False": not self.keep_io_types,
            "fp32_accumulation=False": not self.fp32_accumulation,
            "keep_fp32": self.keep_fp32 and not self.quantize,
            "force_low": self.force_low and not self.quantize,
            "samples": self.samples is not None and not self.quantize,
        }
        for name, is_given in unused.items():
            if is_given and not self.low_dtype:
                raise OptionsError(
                    f"{name} does nothing in fp32: choose the precision fp16 or bf16"
                )


def in_float32(options: Options) -> Options:
    """Options that give the same partitions, and change no precision."""
    placing = ("dims", "shapes", "keep_in_tvm", "min_partition_ops", "require_products")
    importing = ("seed", "demote_float64")
    return Options(**{name: getattr(options, name) for name in placing + importing})


def checked_options(options: Options | None) -> Options:
    if not isinstance(options, Options | None):
        raise OptionsError(f"options must be a tvm_trt.Options, not {type(options).__name__}")
    return options or Options()


def repeatable(name: str, samples: Samples | None) -> Samples | None:
    """`samples` in a form that can be read more than once, which a generator cannot."""
    if samples is None or isinstance(samples, str | os.PathLike | Mapping):
        return samples
    if not isinstance(samples, Iterable):
        raise OptionsError(f"{name} must be dicts of arrays or an .npz file, not {samples!r}")
    return tuple(map(_snapshot, samples))


def input_bounds(
    options: Options, inputs: Sequence[TensorSpec], inner: Collection[str] = ()
) -> dict[str, Bounds]:
    """The bounds that `options` put on the dynamic sizes of a model's inputs, by label.

    `inner` are the labels of the sizes that depend on data, which may be bounded too.
    """
    labels = {size for spec in inputs for size in spec.shape or () if isinstance(size, str)}
    bounds = {}
    for label, value in options.dims.items():
        if label not in labels and label not in inner:
            known = ", ".join([*sorted(labels), *inner]) or "none"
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
    _check_buckets_fit(options.buckets or {}, bounds)
    return bounds


def _check_buckets(where: str, value: Any) -> None:
    if isinstance(value, str) or not (isinstance(value, Sequence) and all(map(_is_size, value))):
        raise OptionsError(f"{where} must be a list of sizes, not {value!r}")
    if len(value) > MAX_GIVEN_BUCKETS:
        raise OptionsError(f"{where} has {len(value)} sizes, and the most is {MAX_GIVEN_BUCKETS}")


def _check_buckets_fit(buckets: Mapping[str, Sequence[int]], bounds: Mapping[str, Bounds]) -> None:
    for label, sizes in buckets.items():
        if label not in bounds:
            raise OptionsError(
                f"buckets names {label!r}, which is not a dimension that dims or shapes bound; "
                f"those are: {', '.join(sorted(bounds)) or 'none'}"
            )
        if bounds[label].min == bounds[label].max:
            raise OptionsError(f"buckets names {label!r}, which is fixed at {bounds[label].min}")
        if outside := [n for n in sizes if not bounds[label].min <= n <= bounds[label].max]:
            raise OptionsError(
                f"the bucket {outside[0]} of {label!r} is outside its bounds {_show(bounds[label])}"
            )


def _snapshot(sample: Any) -> Any:
    # A loader may fill the same arrays again for its next batch.
    if not isinstance(sample, Mapping):
        return sample
    return {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in sample.items()}


def _check_choice(name: str, value: Any, choices: Sequence[str | None]) -> None:
    if value not in choices:
        raise OptionsError(f"{name} is {value!r}, expected one of {', '.join(map(str, choices))}")


def _names(option: str, given: Any) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else None
    if names is None or not all(isinstance(name, str) for name in names):
        raise OptionsError(f"{option} must be a list of names, not {given!r}")
    return names


def _integer(option: str, given: Any, least: int) -> int:
    if not (_is_integer(given) and least <= given < 2**63):
        raise OptionsError(f"{option} must be an integer of at least {least}, not {given!r}")
    return int(given)


def _show(bounds: Bounds) -> str:
    sizes = dataclasses.astuple(bounds)[:3]
    return str(bounds.min) if bounds.min == bounds.max else ":".join(map(str, sizes))


def _is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _is_size(value: Any) -> bool:
    return _is_integer(value) and 0 <= value <= _MAX_SIZE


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
