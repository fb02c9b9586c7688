"""Runs a model on the reference executor, to see the tensors inside its partitions."""
