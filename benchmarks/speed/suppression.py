"""The detector's non-maximum suppression: as an ONNX node, and as the opponents do it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..models.catalog import Arrays

# The output: a row of (image, class, box) for each detection.
SELECTED = "selected"
_OVERLAP, _LEAST_SCORE = 0.45, 0.25
# No class comes near this limit, so torchvision, which has none, does the same work.
_MOST_PER_CLASS = 100


def add_node(model: onnx.ModelProto) -> None:
    """Suppress among the model's `boxes` and `scores`."""
    settings = {
        "most_per_class": np.array([_MOST_PER_CLASS], np.int64),
        "overlap": np.array([_OVERLAP], np.float32),
        "least_score": np.array([_LEAST_SCORE], np.float32),
    }
    graph, inputs = model.graph, ["boxes", "scores", *settings]
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in settings.items())
    graph.node.append(helper.make_node("NonMaxSuppression", inputs, [SELECTED], "suppression"))
    graph.output.append(helper.make_tensor_value_info(SELECTED, TensorProto.INT64, ["found", 3]))


def remove_node(model: onnx.ModelProto) -> None:
    del model.graph.node[-1], model.graph.output[-1]


def by_onnxruntime(outputs: Arrays) -> np.ndarray:
    import onnxruntime

    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    graph = helper.make_graph([], "suppression", inputs, [])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    add_node(model)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), settings, ["CPUExecutionProvider"]
    )
    return session.run([SELECTED], outputs)[0]


def then_torchvision(network: Callable[[], dict[str, Any]]) -> Callable[[], dict[str, Any]]:
    """One `batched_nms` for all images and classes, on the scores above the threshold."""
    from torchvision.ops import batched_nms

    def detect() -> dict[str, Any]:
        outputs = network()
        boxes, scores = outputs["boxes"], outputs["scores"]
        candidates = (scores > _LEAST_SCORE).nonzero()
        image, kind, box = candidates.unbind(1)
        groups = kind.add(image, alpha=scores.shape[1])
        kept = batched_nms(boxes[image, box], scores[image, kind, box], groups, _OVERLAP)
        return {**outputs, SELECTED: candidates[kept]}

    return detect


def share_that_differs(found: np.ndarray, expected: np.ndarray) -> float:
    """The detections that only one side has, over those that either has. Order is ignored."""
    ours, theirs = (set(map(tuple, rows.tolist())) for rows in (found, expected))
    repeated = len(found) - len(ours)
    return (len(ours ^ theirs) + repeated) / max(1, len(ours | theirs) + repeated)
