"""Serve a model with Ray Serve, which batches the requests of many callers."""

import argparse
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
from local_ray import compile_model, expected_scores, local_ray

HOST = "127.0.0.1"
REQUESTS = 32


def stay_on_loopback() -> None:
    """Each replica listens for gRPC on all interfaces, and Serve has no setting for that."""
    from grpc.aio._server import Server

    listen = Server.add_insecure_port
    Server.add_insecure_port = lambda self, address: listen(self, address.replace("[::]", HOST))


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def post(port: int, inputs: dict) -> tuple[int, dict]:
    with closing(HTTPConnection(HOST, port, timeout=120)) as connection:
        connection.request("POST", "/", json.dumps(inputs))
        response = connection.getresponse()
        return response.status, json.load(response)


def serve_and_call(folder: Path, executor: str) -> None:
    from ray import serve

    from tvm_trt_runtime.ray import deployment, share

    compile_model(folder / "model.so")
    application = deployment(
        share(folder / "model.so"),
        executor,
        max_batch_size=8,
        batch_wait_timeout_s=0.1,
        ray_actor_options={"num_gpus": 1 if executor == "tensorrt" else 0},
    )
    port = free_port()
    serve.start(http_options={"host": HOST, "port": port})
    handle = serve.run(application)

    features = np.random.default_rng(0).standard_normal((REQUESTS, 4), np.float32)
    pending = [handle.run.remote({"features": row}) for row in features]
    results = [response.result() for response in pending]
    print(f"The largest batch had {max(result['batch_size'] for result in results)} rows.")
    scores = [result["scores"] for result in results]
    error = np.abs(scores - expected_scores(features)).max()
    print(f"Answered {len(scores)} calls of the handle. The largest error is {error:.1e}")

    # A wrong request in the middle of a batch fails alone.
    requests = [{"features": row.tolist()} for row in features]
    requests.insert(3, {"features": [1, 2]})
    with ThreadPoolExecutor(16) as callers:
        replies = list(callers.map(lambda inputs: post(port, inputs), requests))
    status, refusal = replies.pop(3)
    print(f"A wrong request got {status}: {refusal['error']}")
    error = np.abs([reply["scores"] for _, reply in replies] - expected_scores(features)).max()
    print(f"Answered {len(replies)} HTTP requests. The largest error is {error:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--executor", choices=("tensorrt", "reference"), default="tensorrt")
    executor = parser.parse_args().executor
    with local_ray(executor, {"worker_process_setup_hook": stay_on_loopback}) as folder:
        serve_and_call(folder, executor)


if __name__ == "__main__":
    main()
