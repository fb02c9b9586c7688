"""A loaded engine, and the execution contexts through which threads call it."""

import math
import threading
from collections.abc import Sequence

import numpy as np

from .. import cuda, pages, progress
from ..buffers import Buffer
from ..errors import BuildError, ExecutionError
from ..subgraph import Subgraph
from . import api, cache
from .aliases import output_sources
from .api import trt
from .builder import input_name, output_name
from .plans import Plan
from .refit import refit_engine

# TensorRT documents this alignment for every input and output.
_ALIGNMENT = 256


class Engine:
    """Its device must be current for every call, and for construction."""

    def __init__(self, subgraph: Subgraph, plan: Plan, gpu: cuda.Device) -> None:
        self.profile = plan.profile
        self._subgraph = subgraph
        self._gpu = gpu
        runtime = trt.Runtime(api.LOGGER)
        with api.collected_errors() as errors:
            engine = runtime.deserialize_cuda_engine(plan.data)
        if engine is None:
            raise BuildError(f"TensorRT cannot load the engine on this GPU: {' '.join(errors)}")
        pages.release([np.frombuffer(plan.data, np.uint8), *_arrays(subgraph)])
        self._kernels_entry = f"{plan.key}.kernels"
        self._kernels = cache.read_entry(self._kernels_entry)
        self._lock = threading.Lock()
        # Attributes are destroyed in this order, which is the one that TensorRT demands.
        # The first takes the contexts of all threads with it.
        self._thread = threading.local()
        self._engine = engine
        self._runtime = runtime

    def refit(self, subgraph: Subgraph) -> str | None:
        """Take the weights of `subgraph`. After a failure, whose reason is returned, discard it."""
        if subgraph is self._subgraph:
            return None
        self._gpu.wait()
        failure = refit_engine(self._engine, self._subgraph, subgraph)
        self._gpu.wait()
        self._subgraph = subgraph
        pages.release(_arrays(subgraph))
        return failure

    def context(self) -> "Context":
        """This thread's context. TensorRT's serve one call at a time."""
        if not hasattr(self._thread, "context"):
            self._thread.context = Context(self._subgraph, self._create_context(), self._gpu)
        context: Context = self._thread.context
        return context

    def _create_context(self) -> api.ExecutionContext:
        with self._lock, api.collected_errors() as errors, progress.step("Compiling GPU kernels"):
            context = api.ExecutionContext(self._engine, self._kernels)
            if context.handle is None:
                raise ExecutionError(f"TensorRT cannot prepare the engine: {' '.join(errors)}")
            if self._kernels is None and (kernels := context.compiled_kernels()):
                cache.write_entry(self._kernels_entry, kernels)
                self._kernels = kernels
        return context


def _arrays(subgraph: Subgraph) -> list[np.ndarray]:
    return [weight.data for weight in subgraph.weights()]


class Context:
    """Binds buffers to an engine and launches it."""

    def __init__(self, subgraph: Subgraph, context: api.ExecutionContext, gpu: cuda.Device) -> None:
        self._context = context.handle
        self._owner = context
        self._gpu = gpu
        self._inputs = [
            (index, input_name(index), subgraph.inputs[index].dtype)
            for index in subgraph.used_inputs()
        ]
        sources = output_sources(subgraph)
        self._outputs = [
            (index, output_name(index), subgraph.outputs[index].dtype)
            for index in sorted(set(sources))
        ]
        self._results = [(s, t.dtype) for s, t in zip(sources, subgraph.outputs, strict=True)]
        self._default_stream = gpu.default_stream()
        # Calls on host memory share nothing on the GPU, so threads need not queue for them.
        self._own_stream = cuda.Stream(gpu)
        self._last_stream: int | None = None
        self._staging: dict[str, cuda.Memory] = {}
        self._shapes: list[tuple[int, ...]] | None = None

    def run(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], stream: int) -> None:
        is_on_host = outputs[0].gpu is None
        stream = stream or (self._own_stream.handle if is_on_host else self._default_stream)
        if self._last_stream not in (stream, None):
            # Calls on two streams would share this context's scratch memory. The earlier
            # stream may be destroyed by now, so wait for the whole device.
            self._gpu.wait()
        self._last_stream = stream
        shapes = [buffer.shape for buffer in (*inputs, *outputs)]
        if shapes != self._shapes:
            self._shapes = None
            self._set_shapes(inputs, outputs)
            self._shapes = shapes
        for index, name, dtype in self._inputs:
            buffer = inputs[index]
            if (bound := self._bind(name, dtype, buffer)) != buffer.pointer:
                cuda.copy(bound, buffer.pointer, buffer.size_in_bytes(dtype), stream)
        written = {i: self._bind(name, dtype, outputs[i]) for i, name, dtype in self._outputs}
        with api.collected_errors() as errors:
            if not self._context.execute_async_v3(stream):
                raise ExecutionError(f"TensorRT failed to run the engine: {' '.join(errors)}")
        for buffer, (source, dtype) in zip(outputs, self._results, strict=True):
            if written[source] != buffer.pointer:
                cuda.copy(buffer.pointer, written[source], buffer.size_in_bytes(dtype), stream)
        if is_on_host:
            cuda.synchronize(stream)

    def _set_shapes(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        with api.collected_errors() as errors:
            for index, name, _ in self._inputs:
                self._context.set_input_shape(name, inputs[index].shape)
            inferred = {i: self._context.get_tensor_shape(name) for i, name, _ in self._outputs}
        if errors:
            shapes = [list(buffer.shape) for buffer in inputs]
            raise ExecutionError(f"TensorRT refused the input shapes {shapes}: {errors[0]}")
        for index, (buffer, (source, _)) in enumerate(zip(outputs, self._results, strict=True)):
            shape = tuple(inferred[source])
            is_copy = index != source and math.prod(shape) == math.prod(buffer.shape)
            if shape != buffer.shape and not is_copy:
                raise ExecutionError(
                    f"TensorRT gives a result of shape {shape} where TVM expects {buffer.shape}"
                )

    def _bind(self, name: str, dtype: str, buffer: Buffer) -> int:
        """Point the engine at `buffer`, or else at a stand-in. Returns the address."""
        if buffer.gpu is not None and buffer.pointer and not buffer.pointer % _ALIGNMENT:
            self._context.set_tensor_address(name, buffer.pointer)
            return buffer.pointer
        size = buffer.size_in_bytes(dtype)
        if name not in self._staging or self._staging[name].size < size:
            self._staging[name] = cuda.Memory(self._gpu, size)
        self._context.set_tensor_address(name, self._staging[name].pointer)
        return self._staging[name].pointer
