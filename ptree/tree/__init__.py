"""The P-tree: an immutable, compressed bit vector.

A tree has a root, a node for each 32,768 rows, and 64 leaves of 512 rows under each node. A node
or a leaf is *pure-0* or *pure-1* if all its bits agree, and *mixed* otherwise. Nothing is stored
under a pure one. The *root count* is the number of ones in the whole tree.

- `_containers` stores a node as a full, array, run or bitset container, as Roaring bitmaps do.
- `_algebra` computes AND, OR, XOR and root counts, one node at a time.
- `_exchange` converts between trees and packed bits or row numbers.
- `_packing` lays several trees out in flat arrays, and checks such arrays when a file is opened.
- `_ptree` is the `PTree` class, and `row_order` says which trees may be combined.
- `_forest` holds many sparse columns in packed trees, and decodes them in batches.
"""
