"""The Relax ops that equal a kernel of TOPI's.

A recognizer guesses parameters from the kernel, and accepts them only if TOPI generates the same
kernel from them. So a wrong guess can miss a kernel, but never change a result.
"""

import itertools
import math
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import tvm
from tvm import relax, topi
from tvm.ir import prim
from tvm.relax import op

from tvm_trt_runtime.ir.dtypes import to_numpy

from .kernel import Kernel, find, probe, read_kernel

# From the call's tensors to the equal expression, or to None if there is none for these tensors.
Replacement = Callable[..., Any]

_MAX_GUESSES = 32
_NUMBERS = (prim.IntImm, prim.FloatImm)
_BORDERS = {
    "replicate": topi.nn.replicate_pad,
    "reflect": partial(topi.nn.mirror_pad, mode="REFLECT"),
    "circular": topi.nn.circular_pad,
}
# Coordinates and rounding. Where TVM's 2-D resize has another formula, the mode is left out.
_NEAREST = [
    ("asymmetric", "floor"),
    *itertools.product(
        ("half_pixel", "pytorch_half_pixel"),
        ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    ),
]


def recognize(function: Any) -> Replacement | None:
    kernel = read_kernel(function)
    if kernel is None:
        return None
    recognizers = [_extremum, _einsum]
    if len(kernel.inputs) == 1 and len(kernel.axes) == len(kernel.shape):
        recognizers = [_extremum, _tile, _pad, _flip, _resize, _einsum]
    return next((found for recognizer in recognizers for found in recognizer(kernel)), None)


def _extremum(kernel: Kernel) -> Iterator[Replacement]:
    """The halves of Clip. TOPI promotes operands to one dtype, which Relax does not."""
    value = kernel.value
    if not isinstance(value, prim.Max | prim.Min):
        return
    name, dtype = "maximum" if isinstance(value, prim.Max) else "minimum", str(value.ty.dtype)
    bounds = [value.b] if isinstance(value.b, _NUMBERS) else []
    operands = [*kernel.inputs, *bounds]
    # What a bound of NaN does depends on the device.
    if len(operands) != 2 or any(math.isnan(bound.value) for bound in bounds):
        return
    if kernel.is_made_by(getattr(topi, name), *operands):
        arrays = [np.asarray(bound.value, to_numpy(dtype)) for bound in bounds]
        constants = [relax.const(tvm.runtime.tensor(array)) for array in arrays]
        yield lambda *tensors: getattr(op, name)(
            *(x if x.ty.dtype == value.ty else op.astype(x, dtype) for x in tensors), *constants
        )


def _pad(kernel: Kernel) -> Iterator[Replacement]:
    (data,), (load,) = kernel.inputs, kernel.loads
    if data.ty.ndim != len(kernel.shape):
        return
    growth = [probe(new - old) for new, old in zip(kernel.shape, data.ty.shape, strict=True)]
    fill = 0
    if isinstance(kernel.value, tvm.ir.Call):
        last = kernel.value.args[-1]
        # Relax holds the fill as a double.
        if not isinstance(last, _NUMBERS) or (type(last.value) is int and abs(last.value) > 2**53):
            return
        fill = last.value
    modes = {"constant": partial(topi.nn.pad, pad_value=fill), **_BORDERS}
    for before in _guesses(map(_shifts, load.indices, kernel.axes)):
        after = [total - lead for total, lead in zip(growth, before, strict=True)]
        for mode, generator in modes.items():
            if kernel.is_made_by(generator, data, before, after):
                yield partial(_padded, list(zip(before, after, strict=True)), mode, fill)


def _shifts(index: Any, axis: Any) -> list[int]:
    """How far the data may be shifted along an axis: by its offset where the index counts up."""
    numbers = {abs(int(number)) for number in find(index, prim.IntImm)}
    starts = {0, *numbers, *(number + 1 for number in numbers)}
    at = partial(probe, index, axis)
    shifts = {start - at(start) for start in starts if at(start + 1) == at(start) + 1}
    return sorted(shifts, key=lambda shift: (shift < 0, abs(shift))) or [0]


def _padded(widths: Sequence[tuple[int, int]], mode: str, fill: float, data: Any) -> Any:
    for size, pair in zip(data.ty.shape, widths, strict=True):
        # The kernel reads out of bounds where one reflection does not fill the padding.
        if mode == "reflect" and isinstance(size, prim.IntImm) and max(pair) >= int(size):
            return None
    return op.nn.pad(data, [amount for pair in widths for amount in pair], mode, float(fill))


def _tile(kernel: Kernel) -> Iterator[Replacement]:
    (data,) = kernel.inputs
    sizes = itertools.chain(map(probe, reversed(list(data.ty.shape))), itertools.repeat(1))
    repeats = [probe(size) // max(next(sizes), 1) for size in reversed(kernel.shape)][::-1]
    is_sound = 0 < data.ty.ndim <= len(repeats) and min(repeats) > 0
    if is_sound and kernel.is_made_by(topi.tile, data, repeats):
        yield lambda x: op.tile(x, repeats)


def _flip(kernel: Kernel) -> Iterator[Replacement]:
    for axis, index in enumerate(kernel.loads[0].indices):
        if not tvm.ir.is_prim_var(index) and kernel.is_made_by(topi.flip, *kernel.inputs, axis):
            yield partial(op.flip, axis=axis)


def _resize(kernel: Kernel) -> Iterator[Replacement]:
    """Nearest neighbours in 1-D. Interpolating an image of one row would turn inf into NaN."""
    (data,), (load,) = kernel.inputs, kernel.loads
    if data.ty.ndim != 3 or len(kernel.shape) != 3 or tvm.ir.is_prim_var(load.indices[2]):
        return
    # The kernel takes its data through float32, which would round any wider type.
    if str(load.ty.dtype) not in ("float16", "float32"):
        return
    source, width = data.ty.shape[2], kernel.shape[2]
    if not isinstance(source, prim.IntImm) or not isinstance(width, prim.IntImm):
        return
    for modes in _NEAREST:
        how = ("nearest_neighbor", *modes)
        if kernel.is_made_by(topi.image.resize1d, data, [0.0, 0.0], [width], "NCW", *how):
            yield partial(_resized, int(width), how)


def _resized(width: int, how: Sequence[str], data: Any) -> Any:
    image = op.image.resize2d(op.expand_dims(data, 2), (1, width), None, "NCHW", *how)
    return op.squeeze(image, 2)


def _einsum(kernel: Kernel) -> Iterator[Replacement]:
    labels = dict(zip(kernel.axes, string.ascii_letters, strict=False))
    output = string.ascii_letters[: len(kernel.shape)]

    def terms(load: Any) -> list[str]:
        """A broadcast axis is read at 0, so it may have any label that the others have not."""
        named = [[labels[v] for v in find(i, tvm.ir.Var) if v in labels] for i in load.indices]
        free = [label for label in labels.values() if not any(label in each for each in named)]
        choices = _guesses(each[:1] or free for each in named)
        return ["".join(term) for term in choices if all(term.count(f) < 2 for f in free)]

    for inputs in _guesses(map(terms, kernel.loads)):
        equation = f"{','.join(inputs)}->{output}"
        is_sound = set(output) <= set("".join(inputs))
        if is_sound and kernel.is_made_by(topi.einsum, equation, *kernel.inputs):
            yield partial(lambda text, *tensors: op.einsum(tensors, text), equation)


def _guesses(choices: Iterable[Sequence[Any]]) -> Iterator[list[Any]]:
    return map(list, itertools.islice(itertools.product(*choices), _MAX_GUESSES))
