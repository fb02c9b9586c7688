"""Runs subgraphs on the CPU through onnxruntime, to check a library without a GPU."""
