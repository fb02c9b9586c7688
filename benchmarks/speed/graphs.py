"""How the opponents use a stream of their own, and a CUDA graph."""

from collections.abc import Callable

import torch

Call = Callable[[], dict[str, torch.Tensor]]


def use_own_stream() -> torch.cuda.Stream:
    """For all that this process does from now on. TensorRT synchronises on the default stream."""
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    torch.cuda.set_stream(stream)
    return stream


def replayed(call: Call) -> Call:
    """Replays `call` with the buffers that it had when it was captured, so nothing is copied."""
    for _ in range(3):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        outputs = call()

    def replay() -> dict[str, torch.Tensor]:
        graph.replay()
        return outputs

    # The graph holds only addresses. `call` owns the weights and the scratch memory there.
    replay.captured = call
    return replay
