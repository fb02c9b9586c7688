"""Runs a partition on TensorRT, with an engine that covers the sizes of each call."""

import threading
from collections.abc import Sequence

from .. import cuda
from ..buffers import Buffer, match_shape
from ..subgraph import Subgraph
from . import profiles
from .engine import Engine
from .plans import obtain_plan

# Engines hold their own weights, so old ones must go when sizes keep changing.
_MAX_ENGINES_PER_GPU = 4


class TensorRtExecutor:
    def __init__(self, subgraph: Subgraph) -> None:
        self._subgraph = subgraph
        self._engines: dict[int, list[Engine]] = {}
        self._lock = threading.Lock()
        self._latest: tuple[object, Engine] | None = None

    def run(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], stream: int) -> None:
        index = outputs[0].gpu
        with cuda.device(cuda.current_device_index() if index is None else index) as gpu:
            signature = gpu, [buffer.shape for buffer in inputs]
            latest = self._latest
            if latest is None or latest[0] != signature:
                latest = self._latest = signature, self._engine_for(inputs, gpu)
            if any(0 not in buffer.shape for buffer in outputs):
                latest[1].context().run(inputs, outputs, stream)

    def _engine_for(self, inputs: Sequence[Buffer], gpu: cuda.Device) -> Engine:
        subgraph = self._subgraph
        sizes: dict[str, int] = {}
        for tensor, buffer in zip(subgraph.inputs, inputs, strict=True):
            match_shape(tensor.name, tensor.shape, buffer.shape, subgraph.bounds, sizes)
        with self._lock:
            engines = self._engines.setdefault(gpu.index, [])
            for engine in engines:
                if profiles.covers(engine.profile, sizes):
                    return engine
            wanted = profiles.candidates(subgraph, sizes, engines[0].profile if engines else None)
            engine = Engine(subgraph, obtain_plan(subgraph, wanted, gpu.description), gpu)
            kept = [old for old in engines if not _contains(engine.profile, old.profile)]
            engines[:] = [engine, *kept][:_MAX_ENGINES_PER_GPU]
            return engine


def _contains(outer: profiles.Profile, inner: profiles.Profile) -> bool:
    return all(outer[k].min <= span.min and span.max <= outer[k].max for k, span in inner.items())
