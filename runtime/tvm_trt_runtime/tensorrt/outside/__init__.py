"""Forms that run outside the engine, in NVIDIA's libraries. Only `tune` chooses them."""
