"""INT8 and FP8: calibration, and Q/DQ around matmuls."""
