"""The CUDA driver, streams, DLPack and CUDA graphs."""
