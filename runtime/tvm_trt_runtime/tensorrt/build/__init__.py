"""From a subgraph to a plan: passes, layers and the network."""
