"""Matmuls by a weight in cuBLASLt, in float16 or FP8, through nvmath-python's bindings."""

import math
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from ...errors import BuildError, ExecutionError
from ...ir import Node, Tensor, dtypes
from ...ir import primitives as p
from ...ir.dataflow import is_move, kind
from ...ir.patterns import Match, any_tensor, either, op, optional, weight
from ...ir.rewriter import Editor, PassContext, constant, rewrite
from ..build.rewrites.matmuls import DENSE, QUANTIZED_DENSE, dense_of
from .kernel import VECTOR, Kernel, Launcher, static_shape, viewed

_FP8 = "float8_e4m3fn"
_TYPES = {"float16": "CUDA_R_16F", "float32": "CUDA_R_32F", _FP8: "CUDA_R_8F_E4M3"}
# What NVIDIA recommends for Hopper.
_WORKSPACE = 32 << 20
# A smaller matmul takes hardly longer than the cut around it.
_LEAST_PRODUCTS = 1 << 25

_BIASED = optional("add", either(DENSE, op("cast", QUANTIZED_DENSE)), weight("bias"))
_WITH_EPILOGUE = either(
    op("relu", _BIASED, name="RELU"),
    optional("cast", op("gelu_tanh", optional("cast", _BIASED), name="GELU")),
    op("add", _BIASED, any_tensor("residual", lambda tensor: not tensor.weight)),
    _BIASED,
)


@dataclass(frozen=True)
class Matmul(Kernel, name="cublaslt", stored=False):
    """activation(data @ matrix.T + bias) + residual, in float16.

    The operands are data and matrix, in FP8 the scales of their rows, and then those of the others
    that it has.
    """

    rows: int
    depth: int
    columns: int
    dtype: str
    data_offset: int
    has_bias: bool
    has_residual: bool
    activation: str

    def launcher(self) -> Launcher:
        from nvmath.bindings import cublasLt

        try:
            plan = _Plan(self)
        except (cublasLt.cuBLASLtError, RuntimeError) as error:
            raise BuildError(f"cuBLASLt has no kernel for {self}: {error}") from None
        return Launcher(_WORKSPACE, plan.launch)


class _Plan:
    """cuBLASLt's matrices are column-major, so it computes the transposed product."""

    def __init__(self, kernel: Matmul) -> None:
        from nvmath import CudaDataType
        from nvmath.bindings import cublas
        from nvmath.bindings import cublasLt as lt

        self._kernel, self._lt, owned = kernel, lt, ExitStack()
        weakref.finalize(self, owned.close).atexit = False

        def layout(dtype: str, rows: int, columns: int) -> int:
            made: int = lt.matrix_layout_create(CudaDataType[_TYPES[dtype]], rows, columns, rows)
            owned.callback(lt.matrix_layout_destroy, made)
            return made

        self._handle = lt.create()
        owned.callback(lt.destroy, self._handle)
        self._op = lt.matmul_desc_create(cublas.ComputeType.COMPUTE_32F, CudaDataType.CUDA_R_32F)
        owned.callback(lt.matmul_desc_destroy, self._op)
        self._matrix = layout(kernel.dtype, kernel.depth, kernel.columns)
        self._data = layout(kernel.dtype, kernel.depth, kernel.rows)
        self._result = layout("float16", kernel.columns, kernel.rows)
        self._factors = np.array([1, kernel.has_residual], np.float32)
        self._set("TRANSA", cublas.Operation.T)
        if kernel.dtype == _FP8:
            # Sums then keep fewer digits than float32, but far more than their operands have.
            self._set("FAST_ACCUM", 1, "i1")
        epilogue = filter(None, (kernel.activation, "BIAS" * kernel.has_bias))
        self._set("EPILOGUE", lt.Epilogue["_".join(epilogue) or "DEFAULT"])
        self._pointers = ["B_SCALE_POINTER", "A_SCALE_POINTER"] * (kernel.dtype == _FP8)
        for name in self._pointers:
            self._set(name.replace("POINTER", "MODE"), lt.MatmulMatrixScale.OUTER_VEC_32F)
        self._pointers += ["BIAS_POINTER"] * kernel.has_bias
        for name in self._pointers:
            # The choice of a kernel only looks at their alignment.
            self._set(name, 256, "u8")
        wishes = lt.matmul_preference_create()
        owned.callback(lt.matmul_preference_destroy, wishes)
        limits = {f"MIN_ALIGNMENT_{each}_BYTES": np.array(16, "u4") for each in "BCD"}
        for name, value in (limits | {"MAX_WORKSPACE_BYTES": np.array(_WORKSPACE, "u8")}).items():
            attribute = lt.MatmulPreferenceAttribute[name]
            lt.matmul_preference_set_attribute(wishes, attribute, value.ctypes.data, value.nbytes)
        self._choice, count = lt.MatmulHeuristicResult(), np.zeros(1, np.int32)
        layouts = self._matrix, self._data, self._result, self._result
        lt.matmul_algo_get_heuristic(
            self._handle, self._op, *layouts, wishes, 1, self._choice.ptr, count.ctypes.data
        )
        if not count[0]:
            raise RuntimeError("its heuristic found none")

    def _set(self, name: str, value: int, dtype: str = "i4") -> None:
        array, attribute = np.array([value], dtype), self._lt.MatmulDescAttribute[name]
        self._lt.matmul_desc_set_attribute(self._op, attribute, array.ctypes.data, array.nbytes)

    def launch(self, addresses: Sequence[int], stream: int) -> None:
        data, matrix, *others, result, workspace = addresses
        for name, address in zip(self._pointers, others, strict=False):
            self._set(name, address, "u8")
        data += self._kernel.data_offset * dtypes.to_numpy(self._kernel.dtype).itemsize
        residual = others[-1] if self._kernel.has_residual else result
        alpha, beta = self._factors.ctypes.data, self._factors[1:].ctypes.data
        product = alpha, matrix, self._matrix, data, self._data
        total = beta, residual, self._result, result, self._result
        # The algorithm is the first field of the heuristic's result.
        how = self._choice.ptr, workspace, _WORKSPACE, stream
        try:
            self._lt.matmul(self._handle, self._op, *product, *total, *how)
        except self._lt.cuBLASLtError as error:
            raise ExecutionError(f"cuBLASLt failed to run {self._kernel}: {error}") from None


@rewrite("matmul", dtype="float16")
def matmul(editor: Editor[PassContext], node: Node) -> Tensor | None:
    return None if _precedes_activation(editor, node) else _in_float16(editor, node)


@rewrite("matmul", dtype="float16")
def matmul_before_activation(editor: Editor[PassContext], node: Node) -> Tensor | None:
    """The activation that TensorRT would have fused with it becomes a kernel of its own."""
    return _in_float16(editor, node) if _precedes_activation(editor, node) else None


@rewrite("quantize")
def fp8_matmul(editor: Editor[PassContext], node: Node) -> Tensor | None:
    is_wide = _is_narrowed_later(editor, node)
    found = editor.match(QUANTIZED_DENSE if is_wide else _WITH_EPILOGUE, node.outputs[0])
    if not (is_wide or node.outputs[0].dtype == "float16"):
        return None
    if not found or not (steps := found.tensors.get("steps")) or steps.dtype != _FP8:
        return None
    names = ("matrix", "data_scale", "matrix_scale")
    matrix, data_scale, matrix_scale = (editor.value(found.tensors[name]) for name in names)
    if matrix is None or data_scale is None or matrix_scale is None or data_scale.size != 1:
        return None
    if matrix.dtype.name != _FP8 or matrix.shape != (node.outputs[0].shape[-1], steps.shape[-1]):
        return None
    rows = math.prod(static_shape(steps)[:-1])
    scales = np.full(rows, data_scale.item()), np.broadcast_to(matrix_scale, len(matrix))
    result = _emit(editor, found, steps, matrix, [each.astype(np.float32) for each in scales])
    return editor.cast(result, "float32") if result and is_wide else result


def _is_narrowed_later(editor: Editor[PassContext], node: Node) -> bool:
    """Whether it is a float32 matmul whose result is only moved before it becomes float16."""
    if kind(node) != "matmul" or node.outputs[0].dtype != "float32":
        return False
    reached = list(node.outputs)
    for tensor in reached:
        users = [each for each in editor.users[tensor] if each.op != p.Cast("float16")]
        if tensor in editor.outputs or not all(map(is_move, users)):
            return False
        reached += [each.outputs[0] for each in users]
    return True


def _precedes_activation(editor: Editor[PassContext], node: Node) -> bool:
    return any(isinstance(each.op, p.Activation) for each in editor.epilogue(node.outputs[0]))


def _in_float16(editor: Editor[PassContext], node: Node) -> Tensor | None:
    found = editor.match(_WITH_EPILOGUE, node.outputs[0])
    if not found or "steps" in found.tensors or not (dense := dense_of(editor, found)):
        return None
    return _emit(editor, found, dense.data, dense.matrix.T, [])


def _emit(
    editor: Editor[PassContext],
    found: Match,
    data: Tensor,
    matrix: np.ndarray,
    scales: list[np.ndarray],
) -> Tensor | None:
    (columns, depth), (*leading, _) = matrix.shape, static_shape(data)
    rows, shape = math.prod(leading), (*leading, columns)
    bias, residual = map(found.tensors.get, ("bias", "residual"))
    if depth % VECTOR or columns % VECTOR or rows * depth * columns < _LEAST_PRODUCTS:
        return None
    if found.nodes[0].outputs[0].shape != shape or (residual and residual.shape != shape):
        return None
    if bias and bias.shape != (*[1] * len(leading), columns):
        return None
    source, view = viewed(editor, data, lambda part: part.flags.c_contiguous)
    activation = next((each for each in ("RELU", "GELU") if each in found.tensors), "")
    extras = bool(bias), bool(residual), activation
    kernel = Matmul(rows, depth, columns, data.dtype, view.offset, *extras)
    operands = [source, *map(constant, (matrix, *scales)), *filter(None, (bias, residual))]
    return editor.emit(kernel, operands, shape, "float16")
