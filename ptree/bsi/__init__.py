"""Bit-sliced indexes: whole-number codes stored as one P-tree for each bit.

Slice i is the tree of the rows whose code has bit i set. This package knows only codes;
`ptree.encoding` says which values they stand for.

- `operations` is the Python interface. It cuts a query into tasks by node and runs them on threads.
- `group_by` computes aggregates for each distinct code of a key, with the loops of
  `_grouping` and `_ranks`.
- `decoding` writes the same rows of many columns to arrays, with the loops of `_decoder`.
- `_transpose`, `_predicates` and `_aggregates` are the native loops that convert between codes and
  slices, select rows and extremes, and count and add.
- `integers` is algebra on codes. `arithmetic` works it out, as a circuit of adders that `_circuit`
  builds and runs.
- `_node_reader` gives those loops the nodes of many trees in step.

In the native loops, a node's *key* is its first row divided by the rows in a node, and `keys` is
the range of them that one task covers. A *block* is an uncompressed set of rows within one node.
Its `live` mask marks the leaves that may hold any.
"""
