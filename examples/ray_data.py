"""Score a dataset on two Ray workers, and lose no row when one of them dies."""

import argparse
import os
import signal
from pathlib import Path

import numpy as np
from local_ray import compile_model, expected_scores, local_ray

ROWS = 2048


def crashing_once(predictor: type, marker: Path) -> type:
    class Crashing(predictor):
        """Kills the first worker that comes to the middle of the dataset."""

        def __call__(self, batch):
            if ROWS // 2 + 64 in batch["id"] and not marker.exists():
                marker.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    return Crashing


def score(folder: Path, executor: str, kill_a_worker: bool) -> None:
    import ray

    from tvm_trt_runtime.ray import Predictor, share

    compile_model(folder / "model.so")
    library = share(folder / "model.so")
    # Workers get the library from Ray, so they need no file system in common with this process.
    (folder / "model.so").unlink()

    features = np.random.default_rng(0).standard_normal((ROWS, 4), np.float32)
    rows = [{"id": number, "features": row} for number, row in enumerate(features)]
    scored = ray.data.from_items(rows, override_num_blocks=8).map_batches(
        crashing_once(Predictor, folder / "killed") if kill_a_worker else Predictor,
        fn_constructor_args=(library, executor),
        batch_size=32,
        compute=ray.data.ActorPoolStrategy(size=2),
        num_cpus=1,
        num_gpus=0.5 if executor == "tensorrt" else 0,
    )
    results = sorted(scored.take_all(), key=lambda row: row["id"])

    if (folder / "killed").exists():
        print(f"Worker {(folder / 'killed').read_text()} was killed midway.")
    np.testing.assert_array_equal([row["id"] for row in results], range(ROWS))
    error = np.abs([row["scores"] for row in results] - expected_scores(features)).max()
    print(f"Scored {len(results)} rows. The largest error is {error:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--executor", choices=("tensorrt", "reference"), default="tensorrt")
    parser.add_argument("--kill-a-worker", action="store_true")
    arguments = parser.parse_args()
    with local_ray(arguments.executor) as folder:
        score(folder, arguments.executor, arguments.kill_a_worker)


if __name__ == "__main__":
    main()
