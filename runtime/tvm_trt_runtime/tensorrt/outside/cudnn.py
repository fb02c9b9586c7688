"""Attention and depthwise convolutions in cuDNN, through its Python front end."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import BuildError, ExecutionError, last_line
from ...ir import Node, Tensor
from ...ir import primitives as p
from ...ir.rewriter import Editor, PassContext, constant, rewrite
from ..build.rewrites.attention import unscaled
from .kernel import VECTOR, Kernel, Launcher, View, static_shape, viewed

_CHANNELS_LAST, _CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
# As the matmul after attention wants it. It is its own inverse.
_TOKENS_FIRST = (0, 2, 1, 3)
_LARGEST_HEAD = 128


@dataclass(frozen=True)
class Attention(Kernel, name="cudnn_attention", stored=False):
    """`p.Attention`, with scores that are scaled before the mask."""

    views: tuple[View, ...]
    result: View
    scale: float
    causal: bool

    def launcher(self) -> Launcher:
        def add(graph: Any, queries: Any, keys: Any, values: Any, mask: Any = None) -> Any:
            settings = {"attn_scale": self.scale, "bias": mask, "use_causal_mask": self.causal}
            return graph.sdpa(queries, keys, values, generate_stats=False, **settings)[0]

        return _launcher(self, add)


@dataclass(frozen=True)
class Convolution(Kernel, name="cudnn_convolution", stored=False):
    """It has no bias. Its groups follow from the shapes."""

    views: tuple[View, ...]
    result: View
    window: p.Window

    def launcher(self) -> Launcher:
        window = self.window
        steps = {"stride": window.strides, "dilation": window.dilations}
        pads = {"pre_padding": window.pad_before, "post_padding": window.pad_after}
        return _launcher(
            self, lambda graph, *operands: graph.conv_fprop(*operands, **steps, **pads)
        )


def _launcher(kernel: Attention | Convolution, add: Callable[..., Any]) -> Launcher:
    import cudnn

    half, single = cudnn.data_type.HALF, cudnn.data_type.FLOAT
    try:
        handle = cudnn.create_handle()
        graph = cudnn.pygraph(
            io_data_type=half,
            intermediate_data_type=single,
            compute_data_type=single,
            handle=handle,
        )
        operands = [graph.tensor(dim=each.shape, stride=each.strides) for each in kernel.views]
        result = add(graph, *operands).set_output(True)
        result.set_dim(kernel.result.shape).set_stride(kernel.result.strides)
        graph.build([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    except (cudnn.cudnnGraphNotSupportedError, RuntimeError, ValueError) as error:
        raise BuildError(f"cuDNN has no kernel for {kernel}: {last_line(error)}") from None
    starts = [2 * each.offset for each in (*kernel.views, kernel.result)]

    def launch(addresses: Sequence[int], stream: int) -> None:
        places = zip((*operands, result), addresses, starts, strict=False)
        try:
            cudnn.set_stream(handle, stream)
            graph.execute(
                {t.get_uid(): at + start for t, at, start in places}, addresses[-1], handle
            )
        except RuntimeError as error:
            raise ExecutionError(f"cuDNN failed to run {kernel}: {last_line(error)}") from None

    weakref.finalize(launch, cudnn.destroy_handle, handle).atexit = False
    return Launcher(graph.get_workspace_size(), launch)


@rewrite("attention", dtype="float16")
def attention(editor: Editor[PassContext], node: Node) -> Tensor | None:
    shape = static_shape(node.outputs[0])
    if not isinstance(node.op, p.Attention) or shape[-1] % VECTOR or shape[-1] > _LARGEST_HEAD:
        return None
    queries, scale = unscaled(editor, node.inputs[0])
    operands = [viewed(editor, each, _has_whole_vectors) for each in (queries, *node.inputs[1:])]
    sources, views = zip(*operands, strict=True)
    kernel = Attention(views, View.compact(shape, _TOKENS_FIRST), scale, node.op.causal)
    result = editor.emit(kernel, sources, [shape[axis] for axis in _TOKENS_FIRST])
    return editor.transpose(result, _TOKENS_FIRST)


@rewrite("convolution", dtype="float16")
def depthwise_convolution(editor: Editor[PassContext], node: Node) -> Tensor | None:
    shape = static_shape(node.outputs[0])
    if not isinstance(node.op, p.Convolution) or len(shape) != 4 or shape[1] % VECTOR:
        return None
    data, weights, *bias = node.inputs
    if (
        not node.op.groups == shape[1] == data.shape[1]
        or (filters := editor.value(weights)) is None
    ):
        return None
    *views, result_view = (
        View.compact(each, _CHANNELS_LAST) for each in (static_shape(data), filters.shape, shape)
    )
    result = editor.emit(
        Convolution(tuple(views), result_view, node.op.window),
        [editor.transpose(data, _CHANNELS_LAST), constant(filters)],
        [shape[axis] for axis in _CHANNELS_LAST],
    )
    for each in bias:
        # The next engine fuses it with what follows.
        result = editor.binary("add", result, editor.value(each))
    return editor.transpose(result, _CHANNELS_FIRST)


def _has_whole_vectors(part: np.ndarray) -> bool:
    return part.strides[-1] == 1 and not any(stride % VECTOR for stride in part.strides[:-1])
