"""The way of a call: from its inputs to a stream, a CUDA graph and the executors."""
