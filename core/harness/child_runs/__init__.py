"""The runs that `subgraph` and `for_each` nodes start, and wait for."""
