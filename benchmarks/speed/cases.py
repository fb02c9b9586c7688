"""What is measured, against whom, and where the files are."""

import hashlib
import importlib.util
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..models.catalog import Entry, Files

# The slowest to prepare come first.
RECIPES = {
    "vit_base": "vision.vit_base",
    "bert_base": "language.bert_base",
    "distilgpt2": "language.distilgpt2",
    "resnet50": "vision.resnet50",
    "mobilenet_v2": "mobilenet.mobilenet_v2",
    "tiny_yolov3": "detector.tiny_yolov3",
}
BATCHES = (1, 32)
# Models of `wider`, each with its one batch.
WIDER = {
    "llama_prefill": 1,
    "image_decoder": 1,
    "convnext_tiny": 32,
    "swin_tiny": 8,
    "whisper_base_encoder": 4,
    "t5_base_encoder": 8,
    "efficientnet_b0": 32,
    "super_resolution": 1,
    "wav2vec2_base": 4,
    "segformer_b0": 4,
    "deberta_small": 8,
    "mobilevit_small": 16,
    "modernbert_base": 8,
}
# No rewrite is made with an eye on these, so `--kernels` leaves them out.
UNPROFILED = ("mobilevit_small", "modernbert_base")
# Its opponents run NMS outside their graphs, so it is in no mean.
DETECTOR = "tiny_yolov3"
START_UP_MODEL = "resnet50"

# The models that show overheads. Both chains have the same layers, and differ in their cuts.
ONE_OP = "one_op"
CUTS = {"chain_1_cut": 1, "chain_16_cuts": 16}
OVERHEAD_MODELS = (ONE_OP, *CUTS)

OURS, PARSER, PARSER_GRAPH, TORCH, TVM = "ours", "parser", "parser_graph", "torch", "tvm"
TUNED, TORCH_TENSORRT, ONNXRUNTIME = "tuned", "torch_tensorrt", "onnxruntime"
TENSORRT_PEERS = (PARSER_GRAPH, TORCH_TENSORRT, ONNXRUNTIME)
TITLES = {
    OURS: "tvm_trt",
    TUNED: "tvm_trt, tuned",
    PARSER_GRAPH: "Parser, CUDA graph",
    PARSER: "Parser",
    TORCH_TENSORRT: "Torch-TensorRT, CUDA graph",
    ONNXRUNTIME: "ONNX Runtime, CUDA graph",
    TORCH: "torch.compile, CUDA graph",
    TVM: "TVM alone",
}
# The contenders that are profiled by kernel, each with its variant.
PROFILED = {OURS: OURS, PARSER: PARSER_GRAPH}


@dataclass(frozen=True)
class Contender:
    """`build` writes files, and `load` gives a call for each of the `variants`.

    One that `times_itself` is built after all others, and one case at a time.
    """

    build: str | None
    load: str
    variants: tuple[str, ...]
    times_itself: bool = False


# In the order of their preparation, which leaves the short ones to fill the end.
CONTENDERS = {
    TORCH: Contender(None, "torch_modules:load_inductor", (TORCH,)),
    TORCH_TENSORRT: Contender(None, "torch_modules:load_torch_tensorrt", (TORCH_TENSORRT,)),
    OURS: Contender("libraries:build_ours", "libraries:load_ours", (OURS,)),
    TVM: Contender("libraries:build_tvm_alone", "libraries:load_tvm_alone", (TVM,)),
    PARSER: Contender("onnx_parser:build", "onnx_parser:load", (PARSER, PARSER_GRAPH)),
    ONNXRUNTIME: Contender(None, "onnx_provider:load", (ONNXRUNTIME,)),
    TUNED: Contender("libraries:build_tuned", "libraries:load_tuned", (TUNED,), times_itself=True),
}


@dataclass(frozen=True)
class Case:
    """`options` are added to ours. The device "cpu" is for a rehearsal."""

    model: str
    batch: int
    workdir: Path
    our_folder: Path
    small: bool = False
    device: str = "cuda"
    options: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def name(self) -> str:
        return f"{self.model}-{self.batch}"

    @property
    def files(self) -> Files:
        entry = Entry(self.name, "relax", "onnx", RECIPES.get(self.model, f"wider.{self.model}"))
        return Files(entry, self.workdir, self.small)

    @property
    def our_library(self) -> Path:
        return self.our_folder / f"{self.files.folder.name}.so"

    def log(self, task: str) -> Path:
        return self.workdir / "logs" / f"{self.name}-{task}.log"


def folder_for_ours(workdir: Path, options: dict[str, Any], device: str) -> Path:
    """A name that changes with our code, so that no stale library or cache is measured."""
    digest = hashlib.sha256(json.dumps([options, device], sort_keys=True).encode())
    for package in ("tvm_trt", "tvm_trt_runtime"):
        for path in sorted(Path(importlib.util.find_spec(package).origin).parent.rglob("*.py")):
            digest.update(path.read_bytes())
    return workdir / f"ours-{digest.hexdigest()[:12]}"
