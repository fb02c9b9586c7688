"""Tells a user of `trtexec` which of our flags does what one of its own does."""

from collections.abc import Sequence

_SHAPES = "use --shape INPUT=1x3x224x224, or --shape INPUT=MIN:OPT:MAX with three such shapes"
_WORKSPACE = "use --workspace-bytes, as in --workspace-bytes 4G"
_ADVICE = {
    "onnx": "name the model with no flag, as in: tvm-trt bench model.onnx",
    "loadEngine": "name the library with no flag, as in: tvm-trt bench model.so",
    "saveEngine": "use tvm-trt compile MODEL -o model.so, and then tvm-trt build model.so",
    "skipInference buildOnly": "use tvm-trt compile, and then tvm-trt build",
    "shapes minShapes optShapes maxShapes": _SHAPES,
    "batch maxBatch explicitBatch": "use --dim NAME=SIZE or --dim NAME=MIN:OPT:MAX",
    "workspace memPoolSize": _WORKSPACE,
    "int8": "use --quantize int8 --samples FILE.npz. A model with Q/DQ nodes needs neither",
    "fp8": "use --quantize fp8 --samples FILE.npz. A model with Q/DQ nodes needs neither",
    "best": "use --fp16, with --quantize if you have --samples",
    "calib": "use --samples FILE.npz, from which --quantize finds the scales",
    "layerPrecisions layerOutputTypes precisionConstraints": "use --keep-fp32 and --force-low",
    "inputIOFormats outputIOFormats": "use --no-keep-io-types for inputs and outputs in fp16",
    "stronglyTyped": "networks are always strongly typed, and --precision chooses the type",
    "noTF32": "use --no-tf32",
    "loadInputs": "use --inputs FILE.npz, or --inputs NAME=FILE.npy for each input",
    "dumpOutput exportOutput dumpRawBindingsToFile": "use tvm-trt run --outputs FILE.npz",
    "duration iterations avgRuns warmUp": "use tvm-trt bench --seconds, which warms up first",
    "useCudaGraph": "CUDA graphs are the default, and tvm-trt bench has --no-cuda-graphs",
    "noCudaGraph": "use tvm-trt bench --no-cuda-graphs",
    "noDataTransfers": "that is the default, and tvm-trt bench --host includes the copies",
    "includeDataTransfers": "use tvm-trt bench --host",
    "exportTimes percentile": "use tvm-trt bench --json, which has the percentiles",
    "dumpProfile exportProfile separateProfileRun": "tvm-trt bench times each partition",
    "verbose dumpLayerInfo exportLayerInfo profilingVerbosity": (
        "use tvm-trt inspect, with --html, --json or --dump"
    ),
    "timingCacheFile runtimeCacheFile noBuilderCache": (
        "engines and kernels are cached in TVM_TRT_CACHE_DIR, which tvm-trt cache lists"
    ),
    "refit": "use tvm-trt build --refittable",
    "stripWeights stripAllWeights": "use tvm-trt compile --strip-weights",
    "plugins staticPlugins dynamicPlugins": "TVM runs what TensorRT lacks, and --rules adds ops",
    "device": "set CUDA_VISIBLE_DEVICES",
    (
        "builderOptimizationLevel int4 sparsity tacticSources useDLACore allowGPUFallback "
        "streams infStreams threads useSpinWait versionCompatible hardwareCompatibilityLevel "
        "maxAuxStreams allowWeightStreaming weightStreamingBudget"
    ): "tvm-trt has none like it. See --help",
}
_BY_FLAG = {f"--{name}": advice for names, advice in _ADVICE.items() for name in names.split()}


def complaint_about(words: Sequence[str]) -> str | None:
    """argparse would take `--workspace=4096`, which means MiB, as short for `--workspace-bytes`."""
    for word in words[: words.index("--") if "--" in words else None]:
        flag = word.partition("=")[0]
        # There it is short for our own, which means the same.
        if flag in _BY_FLAG and (words[0], flag) != ("build", "--refit"):
            return f"{flag} is a flag of trtexec: {_BY_FLAG[flag]}"
    return None
