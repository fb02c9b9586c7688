"""Binds buffers to an engine and launches it."""

import math
from collections.abc import Sequence
from contextlib import nullcontext

from ..buffers import ENGINE_ALIGNMENT, Buffer
from ..cuda import driver
from ..cuda.graphs.capture import Graph
from ..cuda.stream_state import StreamState
from ..errors import ExecutionError
from ..format.embedded import Binding, EngineFacts
from ..ir import Subgraph
from ..ir.dataflow import CHANNELS_FIRST
from . import api, names
from .kernel_store import ShapeKernels


class KernelFailure(ExecutionError):
    """TensorRT could not compile or launch an engine's kernels."""


class Context:
    """It serves one stream state, whose lock the caller holds."""

    def __init__(
        self,
        subgraph: Subgraph,
        facts: EngineFacts,
        context: api.ExecutionContext,
        kernels: ShapeKernels,
    ) -> None:
        self.owner, self.kernels = context, kernels
        self._subgraph = subgraph
        self._context = context.handle
        self._inputs = [(each.index, each.name, each.dtype) for each in facts.inputs]
        self._outputs = [(each.index, each.name, each.dtype) for each in facts.outputs]
        self._results = [self._outputs[position] for position in facts.output_aliases]
        self._facts = facts
        engine, packed = context.kernels.engine, api.trt.TensorFormat.HWC8
        bound = map(engine.get_tensor_name, range(engine.num_io_tensors))
        self._images = {name for name in bound if engine.get_tensor_format(name) == packed}
        self._stand_ins: dict[str, driver.Memory] = {}
        self._scratch: driver.Memory | None = None
        self._shapes: list[tuple[int, ...]] | None = None
        self._addresses: dict[str, int] = {}
        self.graph: Graph | None = None

    def run(
        self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], state: StreamState, stream: int
    ) -> None:
        """Host buffers need the state's own stream."""
        if self.graph is None:
            self._prepare(inputs, outputs, state)
        bound = self._addresses
        with state.host if outputs[0].gpu is None else nullcontext() as host:
            for index, name, dtype in self._inputs:
                if (buffer := inputs[index]).pointer != bound[name]:
                    copy = bound[name], buffer.pointer, buffer.size_in_bytes(dtype)
                    host.upload(*copy) if host else driver.copy(*copy, stream)
            self.graph.launch(stream) if self.graph else self._enqueue(stream)
            for buffer, (_, name, dtype) in zip(outputs, self._results, strict=True):
                if (written := bound[name]) != buffer.pointer:
                    copy = buffer.pointer, written, buffer.size_in_bytes(dtype)
                    host.download(*copy) if host else driver.copy(*copy, stream)

    def run_again(
        self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], state: StreamState, stream: int
    ) -> None:
        """On the very buffers of the last call, which were aligned and on the GPU."""
        if self.graph and len(self._outputs) == len(outputs):
            self.graph.launch(stream)
        else:
            self.run(inputs, outputs, state, stream or state.gpu.default_stream())

    def freeze(self, gpu: driver.Device, needs_race_guard: bool) -> None:
        """From now on, replay the last call. Only the addresses of host buffers may change."""
        self.graph = Graph(gpu, self._enqueue, needs_race_guard)

    def _enqueue(self, stream: int) -> None:
        with api.collected_errors() as errors:
            if not self._context.execute_async_v3(stream):
                raise KernelFailure(described("failed to run", self._subgraph, errors))

    def _prepare(
        self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], state: StreamState
    ) -> None:
        shapes = [buffer.shape for buffer in (*inputs, *outputs)]
        if shapes != self._shapes:
            self._shapes = None
            self._set_shapes(inputs, outputs)
            self._shapes = shapes
        if (scratch := state.scratch(self.owner.scratch_size)) is not self._scratch:
            self._context.set_device_memory(scratch.pointer, scratch.size)
            self._scratch = scratch
        read = {buffer.pointer for buffer in inputs}
        in_place: dict[int, int] = {}
        for binding in self._facts.outputs:
            buffer, source = outputs[binding.index], binding.in_place_of
            # A library may give a result the memory of an input, which only a KV cache can bear.
            is_free = source is not None or buffer.pointer not in read
            address = self._address_for(binding, buffer, state.gpu, is_free)
            self._bind(binding, buffer, address)
            if source is not None:
                in_place[source] = address
        for binding in self._facts.inputs:
            buffer = inputs[binding.index]
            address = in_place.get(binding.index) or self._address_for(binding, buffer, state.gpu)
            self._bind(binding, buffer, address)

    def _bind(self, binding: Binding, buffer: Buffer, address: int) -> None:
        if self._addresses.get(binding.name) != address:
            step = buffer.size_in_bytes(binding.dtype) // binding.caches if binding.caches else 0
            for number, name in enumerate(binding.names()):
                self._context.set_tensor_address(name, address + number * step)
            self._addresses[binding.name] = address

    def _set_shapes(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        with api.collected_errors() as errors:
            for each in self._facts.inputs:
                if not each.caches:
                    self._context.set_input_shape(
                        each.name, self._declared(each.name, inputs[each.index])
                    )
            try:
                inferred = {
                    each.index: self._context.get_tensor_shape(each.name)
                    if each.in_place_of is None
                    else inputs[each.in_place_of].shape
                    for each in self._facts.outputs
                }
            except RuntimeError as error:
                errors.append(str(error))
        if errors:
            shapes = [list(buffer.shape) for buffer in inputs]
            what = f"refused the input shapes {shapes} of"
            raise ExecutionError(described(what, self._subgraph, errors[:1]))
        for index, (buffer, (source, name, _)) in enumerate(
            zip(outputs, self._results, strict=True)
        ):
            shape = tuple(inferred[source])
            is_copy = index != source and math.prod(shape) == math.prod(buffer.shape)
            if not is_copy and shape != self._declared(name, buffer):
                raise ExecutionError(
                    f"TensorRT gives a result of shape {shape} where TVM expects {buffer.shape}"
                )

    def _declared(self, name: str, buffer: Buffer) -> tuple[int, ...]:
        """The buffer's shape as the engine has it, which `build/channels_last.py` can change."""
        shape = buffer.shape
        return tuple(shape[axis] for axis in CHANNELS_FIRST) if name in self._images else shape

    def _address_for(
        self, binding: Binding, buffer: Buffer, gpu: driver.Device, is_free: bool = True
    ) -> int:
        """That of `buffer`, or else of a stand-in."""
        is_aligned = buffer.pointer and not buffer.pointer % ENGINE_ALIGNMENT
        if buffer.gpu is not None and is_aligned and is_free:
            return buffer.pointer
        name, size = binding.name, buffer.size_in_bytes(binding.dtype)
        if name not in self._stand_ins or self._stand_ins[name].size < size:
            self._stand_ins[name] = driver.Memory(gpu, size)
        return self._stand_ins[name].pointer


def described(what: str, subgraph: Subgraph, errors: Sequence[str]) -> str:
    reason = names.in_users_terms(" ".join(errors), subgraph)
    return f"TensorRT {what} {names.describe_span(subgraph)}: {reason}"
