"""CUDA graphs: a call that recurs is recorded once, and then replayed with one launch."""
