"""The op that stands for a region in the body of its function.

Relay works out the shapes of a function's results from the ops in its body, and cannot do so for
many chains of real ops. This op states the result types, and computes their dynamic sizes.
"""

import json
import operator
from collections.abc import Sequence
from typing import Any

import tvm
from tvm import relay, te

from ..lowering import Dim, Value
from ..lowering.sizes import Operation, Size, translate
from ..partitioning import Region

_NAME = "tvm_trt.partition"

_ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floor_div": operator.floordiv,
    "max": te.max,
    "min": te.min,
}


def region_function(region: Region) -> Any:
    params = [relay.Var(f"input{index}", _type_of(v)) for index, v in enumerate(region.inputs)]
    kinds = list(map(_type_of, region.outputs))
    result = kinds[0] if len(kinds) == 1 else relay.TupleType(kinds)
    attrs = tvm.ir.make_node("DictAttrs", result=result, sizes=json.dumps(_size_program(region)))
    return relay.Function(params, relay.Call(_OP, [relay.Tuple(params)], attrs), result)


def _type_of(value: Value) -> Any:
    return relay.TensorType(
        [s if isinstance(s, int) else relay.Any() for s in value.shape], value.dtype
    )


def _size_program(region: Region) -> tuple[list[Any], list[list[int]]]:
    """Instructions that refer to earlier ones by position, and those that give each shape."""
    instructions: list[Any] = []

    def add(*instruction: Any) -> int:
        instructions.append(instruction)
        return len(instructions) - 1

    def apply(operation: Operation, left: int, right: int) -> int:
        return add(operation, left, right)

    known: dict[Dim, int] = {
        size: add("input", index, axis)
        for index, value in enumerate(region.inputs)
        for axis, size in enumerate(value.shape)
        if isinstance(size, Size)
    }
    shapes = [
        [translate(size, known, lambda n: add("number", n, 0), apply) for size in value.shape]
        for value in region.outputs
    ]
    return instructions, shapes


def _shape_function(attrs: Any, inputs: Sequence[Any], ranks: Any) -> list[Any]:
    instructions, shapes = json.loads(str(attrs["sizes"]))

    def run(given: Sequence[Any], results: Sequence[Any]) -> Any:
        """Each size is stored. As one expression, the sizes of a deep network have no end."""
        builder = tvm.tir.ir_builder.create()
        stored = builder.buffer_ptr(results[0])
        for position, (kind, first, second) in enumerate(instructions):
            if kind == "input":
                stored[position] = builder.buffer_ptr(given[first])[second]
            elif kind == "number":
                stored[position] = tvm.tir.const(first, "int64")
            else:
                stored[position] = _ARITHMETIC[kind](stored[first], stored[second])
        return builder.get()

    sizes = te.extern([(len(instructions),)], list(inputs), run, name="sizes", dtype="int64")

    def vector(shape: list[int]) -> Any:
        def element(*index: Any) -> Any:
            # Relay allocates the product of this tensor, so the shape of a scalar must read 1.
            chosen = tvm.tir.const(1, "int64")
            for axis, position in enumerate(shape):
                chosen = tvm.tir.Select(index[0] == axis, sizes[position], chosen)
            return chosen

        return te.compute((len(shape),) if shape else (), element, name="shape")

    return list(map(vector, shapes))


def _register() -> Any:
    tvm.ir._ffi_api.RegisterOp(_NAME, "A region of the model that TensorRT runs.")
    op = tvm.ir.Op.get(_NAME)
    op.set_num_inputs(1)
    op.add_argument("inputs", "Tuple", "The inputs of the region.")
    op.add_type_rel(_NAME, lambda argument_types, attrs: attrs["result"])
    relay.op.register_pattern(_NAME, relay.op.OpPattern.OPAQUE)
    relay.op.op.register_shape_func(_NAME, False, _shape_function)
    return op


_OP = _register()
