"""Writes a float TFLite model with the few operators that MobileNetV2 has.

The numbers, and the order of each table's fields, are those of TFLite's schema. The `tflite`
package has them too, but it is installed beside Relay, and models are prepared beside PyTorch.
"""

from typing import Any

import flatbuffers
import numpy as np

# Each operator's code, and the tag of its options.
_ADD, _AVERAGE_POOL, _CONV, _DEPTHWISE = (0, 11), (1, 5), (3, 1), (4, 2)
_RESHAPE, _SOFTMAX = (22, 17), (25, 9)
_SAME, _VALID = np.int8(0), np.int8(1)
_NO_ACTIVATION, _RELU6 = np.int8(0), np.int8(3)
_TYPES = {"float32": np.int8(0), "int32": np.int8(2)}


class TfliteGraph:
    """A tensor is its index. A table is a tuple of its fields."""

    def __init__(self) -> None:
        self._tensors: list[tuple[Any, ...]] = []
        self._operators: list[tuple[Any, ...]] = []
        self._codes: list[int] = []
        # Tensors without data refer to the first buffer.
        self._buffers: list[tuple[Any, ...]] = [()]

    def tensor(self, shape: tuple[int, ...], data: np.ndarray | None = None, name: str = "") -> int:
        kind, buffer = "float32", 0
        if data is not None:
            kind, buffer = data.dtype.name, len(self._buffers)
            self._buffers.append((np.frombuffer(data.tobytes(), np.uint8),))
        index = len(self._tensors)
        self._tensors.append((_vector(*shape), _TYPES[kind], buffer, name or f"tensor{index}"))
        return index

    def convolution(
        self, x: int, weight: np.ndarray, bias: np.ndarray, stride: int, relu6: bool
    ) -> int:
        """`weight` is in PyTorch's layout."""
        batch, height, width, _ = self._shape(x)
        activation = _RELU6 if relu6 else _NO_ACTIVATION
        if weight.shape[1] == 1:
            kind, options = _DEPTHWISE, (_SAME, stride, stride, 1, activation)
            weight = weight.transpose(1, 2, 3, 0)
        else:
            kind, options = _CONV, (_SAME, stride, stride, activation)
            weight = weight.transpose(0, 2, 3, 1)
        inputs = [x, self.tensor(weight.shape, weight), self.tensor(bias.shape, bias)]
        shape = (batch, -(-height // stride), -(-width // stride), len(bias))
        return self._operator(kind, inputs, options, shape)

    def add(self, left: int, right: int) -> int:
        return self._operator(_ADD, [left, right], (_NO_ACTIVATION,), self._shape(left))

    def global_average(self, x: int) -> int:
        batch, height, width, channels = self._shape(x)
        options = (_VALID, 1, 1, width, height, _NO_ACTIVATION)
        return self._operator(_AVERAGE_POOL, [x], options, (batch, 1, 1, channels))

    def reshape(self, x: int, shape: tuple[int, ...]) -> int:
        sizes = _vector(*shape)
        return self._operator(_RESHAPE, [x, self.tensor(sizes.shape, sizes)], (sizes,), shape)

    def softmax(self, x: int, name: str) -> int:
        return self._operator(_SOFTMAX, [x], (1.0,), self._shape(x), name)

    def serialize(self, first: int, last: int) -> bytes:
        codes = [(np.int8(code), None, 1, code) for code in self._codes]
        subgraph = (self._tensors, _vector(first), _vector(last), self._operators, "main")
        builder = flatbuffers.Builder()
        builder.Finish(_write(builder, (3, codes, [subgraph], None, self._buffers)), b"TFL3")
        return bytes(builder.Output())

    def _shape(self, x: int) -> tuple[int, ...]:
        return tuple(map(int, self._tensors[x][0]))

    def _operator(
        self,
        kind: tuple[int, int],
        inputs: list[int],
        options: tuple[Any, ...],
        shape: tuple[int, ...],
        name: str = "",
    ) -> int:
        code, tag = kind
        if code not in self._codes:
            self._codes.append(code)
        result = self.tensor(shape, name=name)
        self._operators.append(
            (self._codes.index(code), _vector(*inputs), _vector(result), np.int8(tag), options)
        )
        return result


def _vector(*numbers: int) -> np.ndarray:
    return np.array(numbers, np.int32)


def _write(builder: flatbuffers.Builder, item: Any) -> int:
    """The offset of a string, an array, a list of tables or a table."""
    if isinstance(item, str):
        return builder.CreateString(item)
    if isinstance(item, np.ndarray):
        return builder.CreateNumpyVector(item)
    if isinstance(item, list):
        offsets = [_write(builder, each) for each in item]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    scalars = {
        np.int8: builder.PrependInt8Slot,
        int: builder.PrependInt32Slot,
        float: builder.PrependFloat32Slot,
    }
    fields = [
        (slot, field if type(field) in scalars else _write(builder, field), type(field))
        for slot, field in enumerate(item)
        if field is not None
    ]
    builder.StartObject(len(item))
    for slot, field, kind in fields:
        scalars.get(kind, builder.PrependUOffsetTRelativeSlot)(slot, field, None)
    return builder.EndObject()
