"""Restates parts of a subgraph in equal forms for which TensorRT-RTX has faster kernels.

They apply as an engine is built, so libraries do not depend on them. All are for float16, in which
each was measured. A new form may round at other places.
"""
