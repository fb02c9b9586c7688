"""Raises the kernels that TVM's ONNX frontend emits to the Relax ops that they compute."""

from .rewriting import raise_kernels

__all__ = ["raise_kernels"]
