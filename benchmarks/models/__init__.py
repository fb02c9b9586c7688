"""Real architectures with seeded weights, built with no network.

`catalog` lists them, `prepare` writes their files, and `check` compiles and runs them. Only
`prepare` and the modules that define models import PyTorch.
"""
