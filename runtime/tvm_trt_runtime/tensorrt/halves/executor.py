"""Gives each half of a batch a stream. They share one engine, with its weights."""

from collections.abc import Sequence
from dataclasses import replace

from ... import call_context
from ...buffers import Buffer, Executor
from ...cuda import driver
from ...cuda.stream_state import StreamStates
from ...ir import Subgraph, Tensor


class HalvesExecutor:
    """`inner` runs `half`. The device must be current for every call."""

    def __init__(
        self, half: Subgraph, inner: Executor, states: StreamStates, gpu: driver.Device
    ) -> None:
        self._half, self._inner, self._states, self._gpu = half, inner, states, gpu

    def run(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], stream: int) -> None:
        def run_half(number: int, stream: int) -> None:
            read = _halves(inputs, self._half.inputs, number)
            self._inner.run(read, _halves(outputs, self._half.outputs, number), stream)

        context = call_context.current()
        state = (
            context.capture.state if context.capture else self._states.on(self._gpu.index, stream)
        )
        with state.lock:
            side = self._states.side_of(state)
            # It has the same script, and other scratch memory.
            capture = context.capture and replace(context.capture, state=side)
            with side.beside(stream):
                run_half(0, stream)
                with call_context.entered(replace(context, capture=capture)):
                    run_half(1, side.stream)


def _halves(buffers: Sequence[Buffer], tensors: Sequence[Tensor], number: int) -> list[Buffer]:
    parts = []
    for whole, tensor in zip(buffers, tensors, strict=True):
        part = whole._replace(shape=tuple(map(int, tensor.shape)))
        offset = number * part.size_in_bytes(tensor.dtype)
        parts.append(whole if part == whole else part._replace(pointer=whole.pointer + offset))
    return parts
