"""Time ResNet-50 on the GPU beside TensorRT's own ONNX parser, in one run.

    python benchmarks/check_models.py --prepare --only resnet50
    python benchmarks/latency.py

Every contender gets a fixed batch size and tensors that are already on the GPU. The error is the
largest difference from onnxruntime's float32 result over its largest value.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.transformers.float16 import convert_float_to_float16

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import tvm_trt
from benchmarks.models.catalog import ENTRIES, Files
from benchmarks.timing import interleaved_milliseconds
from tvm_trt_runtime.tensorrt import api
from tvm_trt_runtime.tensorrt.api import trt


def ours(path, precision, name, data, folder):
    options = tvm_trt.Options(precision=precision, shapes={name: tuple(data.shape)})
    tvm_trt.compile(path, options).export(folder / "model.so")
    model = tvm_trt.load(folder / "model.so")
    return lambda: next(iter(model.run({name: data}).values()))


def parser(path, precision, data):
    """The parser's engine on a stream of its own: called plainly, and replayed as a CUDA graph."""
    model = onnx.load(path)
    if precision == "fp16":
        model = convert_float_to_float16(model, keep_io_types=True)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = len(data)
    builder = trt.Builder(api.LOGGER)
    network = api.create_network(builder)
    reader = trt.OnnxParser(network, api.LOGGER)
    if not reader.parse(model.SerializeToString()):
        sys.exit(f"the parser failed: {reader.get_error(0)}")
    plan = builder.build_serialized_network(network, builder.create_builder_config())
    engine = trt.Runtime(api.LOGGER).deserialize_cuda_engine(plan)
    context, stream = engine.create_execution_context(), torch.cuda.Stream()
    source, result = (each[0].name for each in (model.graph.input, model.graph.output))
    output = torch.empty(tuple(context.get_tensor_shape(result)), device="cuda")
    context.set_tensor_address(source, data.data_ptr())
    context.set_tensor_address(result, output.data_ptr())

    def plain():
        context.execute_async_v3(stream.cuda_stream)
        return output

    plain()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        plain()

    def replayed():
        graph.replay()
        return output

    return plain, replayed


def error_of(call, expected):
    result = call()
    torch.cuda.synchronize()
    return np.abs(torch.from_dlpack(result).cpu().numpy() - expected).max() / np.abs(expected).max()


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument(
        "--workdir", type=Path, default=Path(tempfile.gettempdir(), "tvm_trt_models")
    )
    flags.add_argument("--batch", type=int, nargs="+", default=[1, 32])
    flags.add_argument("--precision", nargs="+", choices=["fp32", "fp16"], default=["fp32", "fp16"])
    arguments = flags.parse_args()
    files = Files(next(each for each in ENTRIES if each.name == "resnet50"), arguments.workdir)
    ((name, image),), (logits,) = files.runs()[0][0].items(), files.runs()[0][1].values()
    print(f"{api.VERSION} on {torch.cuda.get_device_name()}; ms per call, median (min to max)")
    for precision in arguments.precision:
        for batch in arguments.batch:
            data, expected = (np.resize(x, (batch, *x.shape[1:])) for x in (image, logits))
            data = torch.from_numpy(data).cuda()
            with tempfile.TemporaryDirectory() as folder:
                calls = [ours(files.model, precision, name, data, Path(folder))]
            calls += parser(files.model, precision, data)
            errors = [error_of(call, expected) for call in calls]
            times = interleaved_milliseconds(calls, rounds=9, repeats=30)
            titles = ("tvm_trt", "ONNX parser", "ONNX parser, CUDA graph")
            for title, found, error in zip(titles, times, errors, strict=True):
                spread = f"{statistics.median(found):.3f} ({min(found):.3f} to {max(found):.3f})"
                print(
                    f"{precision} batch {batch:<3} {title:<24} {spread}  error {error:.1e}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
