"""Time the partition pass on graphs of growing size, in the installed TVM's IR."""

import argparse
import statistics
import time

import numpy as np
import tvm

import tvm_trt
from tvm_trt_runtime import bridge

IS_RELAX = bridge.installed_frontend() == "relax"
if IS_RELAX:
    from tvm import relax as ir
else:
    from tvm import relay as ir

WIDTH = 8


def residual_blocks(x, count, cut_every, emit):
    """`count` ops. A cut is three of them: a round trip through float64, which TensorRT lacks."""
    cast = ir.op.astype if IS_RELAX else ir.op.cast
    for block in range(count // 4):
        if cut_every and block % (cut_every // 4) == 1:
            y = emit(cast(emit(ir.op.abs(emit(cast(x, "float64")))), "float32"))
        else:
            scaled = emit(ir.op.multiply(x, ir.const(np.full(WIDTH, block, "float32"))))
            y = emit(ir.op.negative(emit(ir.op.tanh(scaled))))
        x = emit(ir.op.add(x, y))
    return x


def module(count, cut_every):
    if not IS_RELAX:
        x = ir.var("x", shape=(2, WIDTH))
        return tvm.IRModule.from_expr(residual_blocks(x, count, cut_every, lambda expr: expr))
    x, builder = ir.Var("x", ir.TensorType((2, WIDTH), "float32")), ir.BlockBuilder()
    with builder.function("main", [x]):
        with builder.dataflow():
            y = builder.emit_output(residual_blocks(x, count, cut_every, builder.emit))
        builder.emit_func_output(y)
    return builder.get()


def timed(count, cut_every):
    mod, start = module(count, cut_every), time.perf_counter()
    partitioned = tvm_trt.partition_for_tensorrt(mod)
    return time.perf_counter() - start, tvm_trt.partition_report(partitioned)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, nargs="+", default=[5000, 10000, 20000, 40000])
    parser.add_argument("--rounds", type=int, default=5, help="in each, every size takes a turn")
    arguments = parser.parse_args()
    tvm_trt.partition_for_tensorrt(module(8, 0))
    print("   ops  partitions  median s  fastest  slowest  µs per op")
    for cut_every in (0, 100):
        rounds = [[timed(n, cut_every) for n in arguments.ops] for _ in range(arguments.rounds)]
        for runs in zip(*rounds, strict=True):
            times, (report, *_) = zip(*runs, strict=True)
            ops, median = report.total_ops, statistics.median(times)
            spread = f"{median:9.2f} {min(times):8.2f} {max(times):8.2f}"
            print(f"{ops:6} {len(report.partitions):11} {spread} {median / ops * 1e6:10.0f}")


if __name__ == "__main__":
    main()
