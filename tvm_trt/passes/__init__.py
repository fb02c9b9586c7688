"""The passes that each partition's subgraph goes through at compile time, in both front ends.

No pass changes a subgraph's inputs and outputs, or its arithmetic on sizes.
"""
