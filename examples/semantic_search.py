"""Compile MiniLM, and rank a few sentences against a query."""

import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tvm_trt

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUERY = "How can I make my neural network run faster?"
SENTENCES = [
    "The bakery opens at seven on weekdays.",
    "Compiling a model for the GPU cuts its inference time.",
    "Penguins huddle together to keep warm.",
    "Lower precision speeds up deep learning.",
]


def embed(model: tvm_trt.Model, tokenizer: Tokenizer, texts: list[str]) -> np.ndarray:
    tokens = [tokenizer.encode(text) for text in texts]
    ids = np.zeros((len(texts), max(len(each.ids) for each in tokens)), np.int64)
    mask = np.zeros_like(ids)
    for row, each in enumerate(tokens):
        ids[row, : len(each.ids)], mask[row, : len(each.ids)] = each.ids, each.attention_mask
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    pooled = (model.run(inputs)["last_hidden_state"] * mask[..., None]).sum(axis=1)
    return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)


def main() -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    options = tvm_trt.Options(
        dims={"batch_size": (1, 8, 32), "sequence_length": (1, 128, 256)},
        # TensorRT builds the engine while compiling, which needs no GPU.
        prove_partitions=True,
    )
    compiled = tvm_trt.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"), options, "llvm")
    print(compiled.report)
    print("TensorRT built the engine.")

    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "minilm.so")
        compiled.export(library)
        try:
            model = tvm_trt.load(library, executor="tensorrt")
            print("Running on TensorRT.")
        except tvm_trt.TvmTrtError as error:
            print(f"The engine cannot run here: {error}\nRunning on the reference executor (CPU).")
            model = tvm_trt.load(library, executor="reference")

    query, *sentences = embed(model, tokenizer, [QUERY, *SENTENCES])
    print(f"\n{QUERY}")
    for score, text in sorted(zip(np.dot(sentences, query), SENTENCES, strict=True), reverse=True):
        print(f"  {score:6.3f}  {text}")


if __name__ == "__main__":
    main()
