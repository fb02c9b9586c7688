"""Steers TensorRT around the forms for which it crashes or gives wrong values."""
