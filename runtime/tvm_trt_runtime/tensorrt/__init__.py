"""Builds TensorRT engines from subgraphs, and runs them."""
