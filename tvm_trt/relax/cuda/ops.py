"""Replaces the ops whose kernel in TVM is serial on a GPU, or does not run there."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm import relax, tirx
from tvm.relax import op

from ..expressions import constant_array
from .kernels.program import integer
from .kernels.scattering import scatter
from .kernels.suppression import suppress
from .kernels.trimming import trim
from .module_passes import mutated

# TVM's scatters apply the updates along one axis in turn. Sorting them pays above this many.
_FEW_UPDATES = 64


@tvm.transform.module_pass(opt_level=0)
def replace_serial_ops(mod: Any, context: Any) -> Any:
    return mutated(mod, _Replacer(mod))


@relax.expr_functor.mutator
class _Replacer(relax.PyExprMutator):
    def visit_call_(self, call: Any) -> Any:
        call = self.builder_.normalize(self.visit_expr_post_order(call))
        replace = _REPLACEMENTS.get(call.op.name) if isinstance(call.op, tvm.ir.Op) else None
        if replace is None or not all(_has_shape(each.ty) for each in call.args):
            return call
        replacement = replace(self.builder_, call)
        return call if replacement is None else replacement


def _has_shape(kind: Any) -> bool:
    if isinstance(kind, tvm.ir.TupleType):
        return all(map(_has_shape, kind.fields))
    return isinstance(kind, relax.TensorType) and isinstance(kind.shape, relax.ShapeExpr)


def _shape(tensor: Any) -> list[Any]:
    return list(tensor.ty.shape.values)


def _are_few(sizes: Sequence[Any]) -> bool:
    is_static = all(isinstance(size, tirx.IntImm) for size in sizes)
    return is_static and math.prod(map(int, sizes)) <= _FEW_UPDATES


def _scatter_elements(builder: Any, call: Any) -> Any:
    data, indices, updates = call.args
    grid = _shape(indices)
    axis = int(call.attrs.axis) % len(grid)
    if _are_few([grid[axis]]):
        return None

    def locate(tensors: Sequence[Any], point: Sequence[Any]) -> list[Any]:
        return [*point[:axis], tensors[0](*point), *point[axis + 1 :]]

    reduction = str(call.attrs.reduction)
    return scatter(builder, data, updates, [indices], grid, locate, len(grid), reduction)


def _scatter_nd(builder: Any, call: Any) -> Any:
    data, indices, updates = call.args
    *grid, depth = _shape(indices)
    if _are_few(grid) or not isinstance(depth, tirx.IntImm):
        return None

    def locate(tensors: Sequence[Any], point: Sequence[Any]) -> list[Any]:
        return [tensors[0](*point, axis) for axis in range(int(depth))]

    reduction = str(call.attrs.reduction)
    return scatter(builder, data, updates, [indices], grid, locate, int(depth), reduction)


def _index_put(builder: Any, call: Any) -> Any:
    data, given, updates = call.args
    if not isinstance(given.ty, tvm.ir.TupleType):
        given = builder.emit(relax.Tuple([given]))
    # TVM reads the updates as a flat list, so only the indices tell the grid.
    grid = _broadcast_shape(given.ty.fields)
    fields = [given[axis] for axis in range(len(given.ty.fields))]
    indices = [builder.emit(op.broadcast_to(field, grid)) for field in fields]

    def locate(tensors: Sequence[Any], point: Sequence[Any]) -> list[Any]:
        return [tensor(*point) for tensor in tensors]

    reduction = "add" if call.attrs.accumulate else "update"
    return scatter(builder, data, updates, indices, grid, locate, len(indices), reduction)


def _broadcast_shape(kinds: Sequence[Any]) -> list[Any]:
    shape = [integer(1)] * max(kind.ndim for kind in kinds)
    for kind in kinds:
        for axis, size in enumerate(kind.shape.values, start=-kind.ndim):
            if not (isinstance(size, tirx.IntImm) and size.value == 1):
                shape[axis] = size
    return shape


def _median(builder: Any, call: Any) -> Any:
    """TVM's would sort GPU memory on the host."""
    (data,), axes = call.args, call.attrs.axis
    if axes and len(axes) > 1:
        raise ValueError("the median is not along one axis")
    data = data if axes else builder.emit(op.flatten(data))
    axis = int(axes[0]) % data.ty.ndim if axes else 0
    middle = (_shape(data)[axis] - 1) // 2
    order = op.argsort(data, axis, dtype="int64")
    index = builder.emit(op.strided_slice(order, [axis], [middle], [middle + 1], None, True))
    value = op.gather_elements(data, index, axis)
    if not axes:
        return op.reshape(value, call.ty.shape)
    return relax.Tuple([op.reshape(each, call.ty.fields[0].shape) for each in (value, index)])


def _all_class_suppression(builder: Any, call: Any) -> Any:
    """TVM's ONNX frontend emits this op, and cannot compile it for a GPU."""
    boxes, scores, most, overlap, floor = call.args
    is_plain = call.attrs.output_format == "onnx" and scores.ty.ndim == 3
    if not is_plain or not isinstance(most, tvm.ir.GenericConst):
        return None
    count, limit = _shape(scores)[2], int(constant_array(most).item())
    if limit <= 0:
        return None
    boxes, scores, overlap, floor = (
        builder.emit(op.astype(each, "float32"))
        for each in (boxes, scores, op.reshape(overlap, [1]), op.reshape(floor, [1]))
    )
    most = tirx.min(count, integer(limit))
    rows, total = suppress(builder, boxes, scores, most, overlap, floor, is_centred=False)
    size = tvm.ir.Var("selected", "int64")
    builder.match_cast(builder.emit(op.tensor_to_shape(total)), relax.ShapeType([size]))
    return relax.Tuple([trim(builder, rows, total, size), total])


# Each gives the replacement of a call, or None to leave it to TVM.
_REPLACEMENTS: dict[str, Callable[[Any, Any], Any]] = {
    "relax.index_put": _index_put,
    "relax.median": _median,
    "relax.scatter_elements": _scatter_elements,
    "relax.scatter_nd": _scatter_nd,
    "relax.vision.all_class_non_max_suppression": _all_class_suppression,
}
