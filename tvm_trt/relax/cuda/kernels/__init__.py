"""Kernels for ops that TVM cannot run on a GPU, or runs there in few threads."""
