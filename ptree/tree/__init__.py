"""The P-tree: a compressed bit vector."""
