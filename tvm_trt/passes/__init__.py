"""Rewrites of a `Subgraph` that serve both front ends: fusion, quantization and autocast.

No pass changes a subgraph's inputs and outputs, or its arithmetic on sizes.
"""
