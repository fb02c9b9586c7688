"""Compares newly compiled kernels with the reference executor, on a made-up input.

TensorRT-RTX miscompiles some random graphs, each time in another way, so the workarounds for
known forms cannot be enough.
"""

import json
import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from .. import config
from ..buffers import Buffer, made_up, relative_error
from ..cuda import driver
from ..cuda.stream_state import StreamState
from ..errors import TvmTrtError
from ..ir import Subgraph, Tensor
from ..ir import primitives as p
from ..ir.dataflow import floats, is_dynamic, kind, may_not_end
from . import cache, names
from .context import Context, KernelFailure

# Of `relative_error`. Rounding stays far below it.
_FAULT = 0.03
# The CPU must not take much longer than the GPU's compiler does.
_MOST_WEIGHTS, _MOST_ELEMENTS, _SECONDS = 1 << 25, 1 << 22, 4.0
# An engine of fixed shapes is checked only once. SegFormer's 13 million take 2 s.
_MOST_ELEMENTS_ONCE = 1 << 24
# Vectors of integers up to this length are taken for sizes, and keep the call's values.
_SIZES = 32
_STEPS = ("topk", "round", "floor", "ceil", "quantize")


class WrongValues(KernelFailure):
    """A fault of TensorRT, or a model so sensitive that rounding changes its results."""


class SpotChecks:
    """The cache remembers which are done, for a later start and for plans of the same kernels."""

    def __init__(self, kernels_key: str, subgraph: Subgraph) -> None:
        self._entry = f"{kernels_key}.checked"
        is_small = sum(weight.data.size for weight in subgraph.weights()) <= _MOST_WEIGHTS
        self._outputs = [] if may_not_end(subgraph) else _continuous_outputs(subgraph)
        self._is_on = is_small and self._outputs and config.switch("TVM_TRT_SPOT_CHECKS", True)
        self._tried: set[str] = set()
        self._seconds = 0.0
        is_static = not any(map(is_dynamic, subgraph.inputs))
        self._most_elements = _MOST_ELEMENTS_ONCE if is_static else _MOST_ELEMENTS

    def check(
        self,
        subgraph: Subgraph,
        new_context: Callable[[], Context],
        buffers: tuple[Sequence[Buffer], Sequence[Buffer]],
        state: StreamState,
        specialized: bool,
    ) -> None:
        """Before a call on these buffers. It raises `WrongValues` once for any kernels."""
        inputs, outputs = buffers
        key = str([each.shape for each in inputs]) if specialized else "any shape"
        if not self._is_on or key in self._tried or driver.is_being_captured(state.stream):
            return
        self._tried.add(key)
        if key in (settled := json.loads(cache.read_entry(self._entry) or "[]")):
            return
        elements = sum(math.prod(each.shape) for each in (*inputs, *outputs))
        if elements <= self._most_elements and self._seconds < _SECONDS:
            start = time.monotonic()
            sample, expected = _expected(subgraph, inputs, state.stream)
            self._seconds += time.monotonic() - start
            if [each.shape for each in expected] == [each.shape for each in outputs]:
                actual = _actual(new_context(), sample, expected, state.gpu)
                error = max(relative_error(actual[n], expected[n]) for n in self._outputs)
                if error > _FAULT:
                    raise WrongValues(
                        f"TensorRT's results for {names.describe_span(subgraph)} are {error:.0%} "
                        "off those of the reference executor, on a made-up input"
                    )
        cache.write_entry(self._entry, json.dumps([*settled, key]).encode())


def _continuous_outputs(subgraph: Subgraph) -> list[int]:
    """Behind a sort or a rounding, the last bit of a value can change a result by any amount.

    Made-up indices repeat, and a scatter may then write any of their updates.
    """
    stepped: set[Tensor] = set()
    indices = {t for t in subgraph.inputs if "int" in t.dtype and len(t.shape) > 1}
    for node in subgraph.nodes:
        if isinstance(node.op, p.Loop) and node.op.stops_early:
            # On made-up values it may never end.
            return []
        leaves_floats = floats(node.inputs) and not floats(node.outputs)
        is_step = kind(node) in (("cast", "equal") if leaves_floats else _STEPS)
        if kind(node) != "shape" and not indices.isdisjoint(node.inputs):
            is_step |= kind(node) == "scatter" and node.inputs[1] in indices
            indices.update(node.outputs)
        if is_step or not stepped.isdisjoint(node.inputs):
            stepped.update(() if kind(node) == "shape" else node.outputs)
    return [n for n, t in enumerate(subgraph.outputs) if t not in stepped and floats([t])]


def _expected(
    subgraph: Subgraph, inputs: Sequence[Buffer], stream: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """A sample and its results. There are none if the model does not take such values."""
    from ..reference.executor import ReferenceExecutor, read_buffer

    def sample(tensor: Tensor, buffer: Buffer) -> np.ndarray:
        is_short = len(tensor.shape) < 2 and math.prod(buffer.shape) <= _SIZES
        if "int" in tensor.dtype and is_short and buffer.pointer:
            return read_buffer(buffer, tensor.dtype, stream)
        return made_up(random, buffer.shape, tensor.dtype)

    random = np.random.default_rng(0)
    arrays = list(map(sample, subgraph.inputs, inputs))
    try:
        return arrays, ReferenceExecutor(subgraph, keep_memory=False).evaluate(arrays)
    except TvmTrtError:
        return arrays, []


def _actual(
    context: Context, sample: list[np.ndarray], expected: list[np.ndarray], gpu: driver.Device
) -> list[np.ndarray]:
    results = [np.empty(each.shape, each.dtype) for each in expected]
    inputs, outputs = ([Buffer(a.ctypes.data, a.shape, None) for a in s] for s in (sample, results))
    state = StreamState(gpu, None, uses_graphs=False)
    context.run(inputs, outputs, state, state.stream)
    return results
