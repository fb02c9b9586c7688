"""Models whose weights have names, in whichever IR is installed."""

import numpy as np

import tvm_trt
from tests.support import ir
from tests.support.cases import Case, Dynamic
from tests.support.data import random
from tests.support.machine import target_for
from tvm_trt.building import build
from tvm_trt.targets import resolve_target

X = np.abs(random(3, 8))
BOUNDS = {"x0": ((1, 8), (2, 8), (4, 8))}


def export(path, function, x, weights, executor="reference", **options):
    """`function` takes the input and then the weights, which are named x1, x2 and so on."""
    mod = ir.module(Case("weighted", function, [x, *weights.values()]))
    mod = tvm_trt.partition_for_tensorrt(mod, weights, options=tvm_trt.Options(**options))
    build(mod, resolve_target(target_for(executor))).export(path)
    return path


def layers(x, first, second, bias):
    """Two engines, which share `first`."""
    hidden = ir.root_in_tvm(ir.matmul(x, first))
    return ir.op.add(ir.matmul(ir.matmul(hidden, second), first), bias)


def layers_weights(seed=0, width=8):
    shapes = {"x1": (width, width), "x2": (width, width), "x3": (width,)}
    return {
        name: np.abs(random(*shape, seed=10 * seed + index)) / np.float32(width)
        for index, (name, shape) in enumerate(shapes.items())
    }


def layers_expected(x, weights):
    return np.sqrt(x @ weights["x1"]) @ weights["x2"] @ weights["x1"] + weights["x3"]


def export_layers(path, weights, executor="reference", **options):
    return export(path, layers, Dynamic(("n", len(weights["x3"])), X), weights, executor, **options)


def result_of(model, x=X):
    return model.run({"x0": x})["output0"]


def builds_in(caplog):
    return sum("Building an engine" in message for message in caplog.messages)
