"""What a library stores, and how it is read back. `docs/format.md` specifies it."""
