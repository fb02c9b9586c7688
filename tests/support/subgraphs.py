"""Small subgraphs written by hand, for tests of the runtime alone."""

import numpy as np

from tests.support.data import random
from tvm_trt_runtime.buffers import Buffer
from tvm_trt_runtime.format.bundle import Bundle, Manifest
from tvm_trt_runtime.ir import Node, Subgraph, Tensor, Weight
from tvm_trt_runtime.ir import primitives as p


def dense(weight=None, bounds=None):
    """relu(x @ weight), for x of shape (n, 4)."""
    weight = random(4, 3) if weight is None else weight
    x = Tensor("float32", ("n", 4), name="x")
    w = Tensor("float32", weight.shape, Weight(weight, "fc.weight", ("transpose",)))
    product, y = Tensor("float32", ("n", 3)), Tensor("float32", ("n", 3), name="y")
    nodes = (
        Node(p.MatMul(), (x, w), (product,), ("fc",)),
        Node(p.Activation("relu"), (product,), (y,), ("act",)),
    )
    return Subgraph((x,), nodes, (y,), {"n": bounds} if bounds else {})


def bundle_of(*subgraphs):
    return Bundle(Manifest("test", "relax", (), (), {}, {}, {}), subgraphs)


def on_host(array):
    return Buffer(array.ctypes.data, array.shape, None)


def run_dense(executor, x):
    y = np.full((len(x), 3), np.nan, np.float32)
    executor.run([on_host(x)], [on_host(y)], 0)
    return y
