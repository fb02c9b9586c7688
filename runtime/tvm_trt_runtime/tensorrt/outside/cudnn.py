"""Attention in cuDNN, through its Python front end."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import BuildError, ExecutionError, last_line
from ...ir import Node, Tensor
from ...ir import primitives as p
from ...ir.rewriter import Editor, PassContext, rewrite
from ..build.rewrites.attention import unscaled
from .attention import LARGEST_HEAD, TOKENS_FIRST
from .kernel import VECTOR, Kernel, Launcher, View, has_whole_vectors, static_shape, viewed


@dataclass(frozen=True)
class Attention(Kernel, name="cudnn_attention", stored=False):
    """`p.Attention`, with scores that are scaled before the mask."""

    views: tuple[View, ...]
    result: View
    scale: float
    causal: bool

    def launcher(self) -> Launcher:
        return _launcher(self)


def _launcher(kernel: Attention) -> Launcher:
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
        mask = operands[3] if operands[3:] else None
        settings = {"attn_scale": kernel.scale, "bias": mask, "use_causal_mask": kernel.causal}
        result = graph.sdpa(*operands[:3], generate_stats=False, **settings)[0].set_output(True)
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
    if not isinstance(node.op, p.Attention) or shape[-1] % VECTOR or shape[-1] > LARGEST_HEAD:
        return None
    queries, scale = unscaled(editor, node.inputs[0])
    operands = [viewed(editor, each, has_whole_vectors) for each in (queries, *node.inputs[1:])]
    sources, views = zip(*operands, strict=True)
    kernel = Attention(views, View.compact(shape, TOKENS_FIRST), scale, node.op.causal)
    result = editor.emit(kernel, sources, [shape[axis] for axis in TOKENS_FIRST])
    return editor.transpose(result, TOKENS_FIRST)
