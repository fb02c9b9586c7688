"""Makes the ops that are left to TVM parallel, precise and fit for a CUDA graph."""
