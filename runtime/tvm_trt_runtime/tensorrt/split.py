"""Runs a partition in the forms that need other engines: in halves, or in stages."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import replace

from ..buffers import Buffer, Executor
from ..cuda import driver
from ..cuda.stream_state import StreamStates
from ..errors import BuildError
from ..ir import Subgraph
from .executor import TensorRtExecutor
from .halves.executor import HalvesExecutor
from .halves.halving import HALVES, half_of
from .outside.executor import StagedExecutor
from .outside.forms import FORMS, missing_package, with_kernels
from .outside.kernel import static_shape
from .outside.untuned import may_be_cut, untuned_cut
from .plan_source import PlanSource

_log = logging.getLogger("tvm_trt")


def may_be_split(subgraph: Subgraph, source: PlanSource) -> bool:
    if source.refittable:
        return False
    if source.forms is not None:
        return not source.forms.isdisjoint({HALVES, *FORMS})
    # A library's own engines are there so that nothing has to be built.
    return source.embedded is None and may_be_cut(subgraph)


class SplitExecutor:
    """`whole` has the partition as one engine, and serves wherever those forms cannot."""

    def __init__(
        self, subgraph: Subgraph, source: PlanSource, states: StreamStates, whole: Executor
    ) -> None:
        self._subgraph, self._source, self._states, self._whole = subgraph, source, states, whole
        self._loaded: dict[int, Executor] = {}
        self._lock = threading.Lock()

    def run(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], stream: int) -> None:
        # A library may give a result the memory of an input, which a later part still reads.
        is_shared = not {each.pointer for each in inputs}.isdisjoint(y.pointer for y in outputs)
        if (index := outputs[0].gpu) is None or is_shared:
            return self._whole.run(inputs, outputs, stream)
        with driver.device(index) as gpu:
            self._executor(gpu).run(inputs, outputs, stream)

    def _executor(self, gpu: driver.Device) -> Executor:
        with self._lock:
            if gpu.index not in self._loaded:
                try:
                    self._loaded[gpu.index] = self._load(gpu) or self._whole
                except BuildError as error:
                    if self._source.forms is None:
                        _log.info("A partition runs as one engine: %s", error)
                    elif self._source.tuned_on:
                        _log.warning("A partition runs without its tuned kernels: %s", error)
                    else:
                        # `tune` is still trying these forms, and reports it.
                        raise
                    self._loaded[gpu.index] = self._whole
            return self._loaded[gpu.index]

    def _load(self, gpu: driver.Device) -> Executor | None:
        if self._source.tuned_on not in (None, gpu.description):
            return None
        forms, source = self._source.forms, replace(self._source, embedded=None)
        if forms is None:
            cut = untuned_cut(self._subgraph, gpu.architecture)
            return StagedExecutor(cut, source, self._states, gpu) if cut else None
        half = half_of(self._subgraph) if HALVES in forms else None
        part: Executor
        if staged := with_kernels(half or self._subgraph, forms):
            for problem in filter(None, map(missing_package, forms & FORMS.keys())):
                raise BuildError(problem)
            part = StagedExecutor(staged, source, self._states, gpu)
        elif half:
            part = TensorRtExecutor(half, source, self._states)
            part.load(list(map(static_shape, half.inputs)), gpu)
        else:
            return None
        return HalvesExecutor(half, part, self._states, gpu) if half else part
