"""What the Ray examples share: a Ray that stays on this machine, and a small model."""

import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx

import tvm_trt

WEIGHT = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)
# Its second output tells each row how many rows ran with it.
MODEL = """
<ir_version: 8, opset_import: ["": 17]>
net (float[batch, 4] features) => (float[batch, 3] scores, int64[batch] batch_size) {
    product = MatMul(features, weight)
    scores = Tanh(product)
    rows = Shape<end = 1>(features)
    batch_size = Expand(rows, rows)
}
"""


def compile_model(path: Path) -> None:
    model = onnx.parser.parse_model(MODEL)
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT, "weight"))
    options = tvm_trt.Options(dims={"batch": (1, 8, 32)})
    tvm_trt.compile(model, options, target="llvm").export(path)


def expected_scores(features: np.ndarray) -> np.ndarray:
    return np.tanh(features @ WEIGHT)


@contextmanager
def local_ray(executor: str, runtime_env: dict | None = None) -> Iterator[Path]:
    """Start a Ray that uses the loopback interface alone, and yield a scratch folder.

    On a cluster, call `ray.init()` in its place. Ray reads these variables as it is imported.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # Even with usage statistics off, Ray asks the clouds' metadata addresses where it runs,
        # unless it finds this file in its home. So it gets a home of its own.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.setdefault("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))
        os.environ.update(
            HOME=folder,
            PYTHONUSERBASE=site.getuserbase(),
            RAY_USAGE_STATS_ENABLED="0",
            # Despite its name, this keeps Ray on the loopback address on Linux too.
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        )
        import ray

        ray.init(
            "local",
            num_cpus=2,
            include_dashboard=False,
            object_store_memory=2**28,
            runtime_env=runtime_env,
        )
        try:
            # Ray would wait for ever for one to join.
            if executor == "tensorrt" and not ray.cluster_resources().get("GPU"):
                raise SystemExit("Ray finds no GPU. To run on the CPU, add --executor reference.")
            yield Path(folder)
        finally:
            ray.shutdown()
