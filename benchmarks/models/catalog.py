"""The models, and the files that each has in a working directory."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Entry:
    """`recipe` names a function of this package. `suffix` is the format of the model file."""

    name: str
    frontend: str
    suffix: str
    recipe: str


ENTRIES = (
    Entry("resnet50", "relax", "onnx", "vision.resnet50"),
    Entry("bert_base", "relax", "onnx", "language.bert_base"),
    Entry("vit_base", "relax", "onnx", "vision.vit_base"),
    Entry("distilgpt2", "relax", "onnx", "language.distilgpt2"),
    Entry("whisper_tiny_encoder", "relax", "onnx", "speech.whisper_tiny_encoder"),
    Entry("mobilenet_v2", "relax", "onnx", "mobilenet.mobilenet_v2"),
    Entry("tiny_yolov3", "relax", "onnx", "vision.tiny_yolov3"),
    Entry("resnet50_torch", "relax", "pt2", "vision.resnet50"),
    Entry("minilm_torch", "relax", "pt2", "language.minilm"),
    Entry("siglip_torch", "relax", "pt2", "robot.siglip_tower"),
    Entry("qwen_torch", "relax", "pt2", "robot.qwen_decoder"),
    Entry("dit_torch", "relax", "pt2", "robot.diffusion_transformer"),
    Entry("resnet50_relay", "relay", "onnx", "vision.resnet50"),
    Entry("mobilenet_v2_relay", "relay", "tflite", "mobilenet.mobilenet_v2_channels_last"),
    Entry("bert_base_relay", "relay", "onnx", "language.bert_base"),
    Entry("tiny_yolov3_relay", "relay", "onnx", "vision.tiny_yolov3"),
    Entry("citrinet_relay", "relay", "onnx", "speech.citrinet"),
)


class Files:
    """A model's folder. A `small` model has one or two layers where the real one has many."""

    def __init__(self, entry: Entry, workdir: Path, small: bool = False) -> None:
        self.entry, self.small = entry, small
        self.folder = workdir / (f"{entry.name}-small" if small else entry.name)
        self.model = self.folder / f"model.{entry.suffix}"
        self.library = self.folder / "model.so"
        self._index = self.folder / "index.json"

    def is_prepared(self) -> bool:
        return self._index.exists()

    def write_runs(self, runs: list[tuple[Arrays, Arrays]], shapes: dict[str, object]) -> None:
        for number, (inputs, outputs) in enumerate(runs):
            np.savez(self.folder / f"inputs{number}.npz", **inputs)
            np.savez(self.folder / f"outputs{number}.npz", **outputs)
        # Written last: it marks the folder as complete.
        self._index.write_text(json.dumps({"runs": len(runs), "shapes": shapes}))

    def runs(self) -> list[tuple[Arrays, Arrays]]:
        """Inputs, each with the oracle's outputs."""
        return [
            (self._arrays(f"inputs{number}"), self._arrays(f"outputs{number}"))
            for number in range(json.loads(self._index.read_text())["runs"])
        ]

    def shapes(self) -> dict[str, list[list[int]]]:
        """The (min, opt, max) shapes of the inputs, for `Options.shapes`."""
        return json.loads(self._index.read_text())["shapes"]

    def _arrays(self, name: str) -> Arrays:
        with np.load(self.folder / f"{name}.npz") as arrays:
            return dict(arrays)
