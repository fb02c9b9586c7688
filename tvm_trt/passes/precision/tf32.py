"""What `Options(tf32=False)` does, since TensorRT-RTX has no switch for it."""

from tvm_trt_runtime.ir import Node, Tensor
from tvm_trt_runtime.ir.rewriter import Editor, rewrite
from tvm_trt_runtime.ir.split_products import loses_digits, split_product

from ..context import CompileContext


@rewrite("matmul", "convolution", "deconvolution")
def avoid_tf32(editor: Editor[CompileContext], node: Node) -> Tensor | None:
    is_wanted = not editor.context.options.tf32 and loses_digits(editor, node)
    return split_product(editor, node) if is_wanted else None
