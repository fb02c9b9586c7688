"""Rules for slices and splits."""

from collections.abc import Sequence

from ...lowering import Call, Dim, GraphBuilder, Value
from ...lowering.builder import normalize_axis
from ...lowering.ops import slicing
from ...lowering.ops.scatter import set_spans
from ...lowering.ops.slicing import FAR, Span
from ...lowering.size_values import known_sizes
from .table import rule

_RUN_TIME_BOUNDS = "bounds that depend on data; a step that is not constant"


@rule("strided_slice")
@rule("dyn.strided_slice", limits=_RUN_TIME_BOUNDS)
def strided_slice(graph: GraphBuilder, call: Call) -> Value:
    data, attrs = call.tensor(0), call.attrs
    if call.op == "strided_slice":
        spans = _spans(data, attrs.begin, attrs.end, attrs.strides, attrs.slice_mode, attrs.axes)
    else:
        begin, end, steps = (known_sizes(call.tensor(n), "a bound or step") for n in (1, 2, 3))
        spans = _spans(data, begin, end, steps, attrs.slice_mode)
    return slicing.take_spans(graph, data, spans)


@rule("strided_set", limits=_RUN_TIME_BOUNDS)
def strided_set(graph: GraphBuilder, call: Call) -> Value:
    data = call.tensor(0)
    begin, end, steps = (known_sizes(call.tensor(n), "a bound or step") for n in (2, 3, 4))
    spans = _spans(data, begin, end, steps, "end", backward_end=-FAR)
    return set_spans(graph, data, call.tensor(1), spans)


def _spans(
    data: Value,
    begins: Sequence[Dim | None],
    ends: Sequence[Dim | None],
    steps: Sequence[Dim],
    mode: str,
    axes: Sequence[int] | None = None,
    backward_end: int = 0,
) -> dict[int, Span]:
    """Any list may stop short. A backward slice with no end stops before `backward_end`."""
    spans = {}
    for place, axis in enumerate(range(data.rank) if axes is None else axes):
        begin, end = (each[place] if place < len(each) else None for each in (begins, ends))
        step = steps[place] if place < len(steps) and mode == "end" else 1
        backward = isinstance(step, int) and step < 0
        if begin is None:
            begin = FAR if backward else 0
        if end is None:
            end = backward_end if backward else FAR
        elif mode == "size":
            end = FAR if isinstance(end, int) and (end < 0 or 0 < end == -begin) else begin + end
        axis = normalize_axis(axis, data.rank)
        spans[axis] = slicing.span(data.shape[axis], begin, end, step)
    return spans


@rule("slice_like")
def slice_like(graph: GraphBuilder, call: Call) -> Value:
    data, like, axes = call.tensor(0), call.tensor(1), call.attrs.axes
    if axes is None:
        axes = range(min(data.rank, like.rank))
    axes = [normalize_axis(axis, data.rank) for axis in axes]
    return slicing.take_spans(graph, data, {axis: Span(0, like.shape[axis]) for axis in axes})


@rule("split")
def split(graph: GraphBuilder, call: Call) -> list[Value]:
    cuts = call.attrs.indices_or_sections
    # From TVM 0.18 on these are boxed integers.
    plain = [int(cut) for cut in cuts] if isinstance(cuts, tuple) else int(cuts)
    return slicing.split(graph, call.tensor(0), call.attrs.axis, plain)


@rule("nn.fifo_buffer")
def fifo_buffer(graph: GraphBuilder, call: Call) -> Value:
    data, buffer, axis = call.tensor(0), call.tensor(1), call.attrs.axis
    count = data.shape[axis]
    kept = graph.slice_axis(buffer, axis, count, buffer.shape[axis] - count)
    return graph.concat([kept, data], axis)
