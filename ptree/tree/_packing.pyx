"""Several trees packed into five flat arrays, which is how files and forests hold them.

`nodes` and `payload` hold the trees one after another. Tree i has the nodes from `node_starts[i]`
to `node_starts[i + 1]`, and likewise for `payload_starts`. `entry_starts` is the running total of
the trees' root counts.
"""

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t

from ptree.native._dispatch cimport NODE_ROWS, SLACK
from ptree.tree._containers cimport Node, Tree, is_well_formed

import numpy as np

from ptree._util.arrays import CACHE_LINE, indptr_of


def pack_trees(trees):
    """Return the five arrays. Each tree's payload starts a cache line, as its leaves expect."""
    payloads = [tree.payload[:-SLACK] for tree in trees]
    payloads = [np.pad(each, (0, -len(each) & (CACHE_LINE // 2 - 1))) for each in payloads]
    return {
        "entry_starts": indptr_of(np.array([tree.count() for tree in trees])),
        "node_starts": indptr_of(np.array([len(tree.nodes) for tree in trees])),
        "payload_starts": indptr_of(np.array([len(each) for each in payloads])),
        "nodes": np.concatenate([tree.nodes for tree in trees]),
        "payload": np.concatenate([*payloads, np.zeros(SLACK, np.uint16)]),
    }


def check_trees(int64_t size, arrays, max_entries=None):
    """Raise ValueError unless untrusted arrays hold well-formed trees of `size` rows.

    `max_entries`, if given, limits the sum of the trees' root counts.
    """
    cdef const int64_t[::1] node_starts = arrays["node_starts"]
    cdef const int64_t[::1] payload_starts = arrays["payload_starts"]
    cdef const int64_t[::1] entry_starts = arrays["entry_starts"]
    cdef const uint64_t[::1] nodes = arrays["nodes"]
    cdef const uint16_t[::1] payload = arrays["payload"]
    cdef int64_t column, ones, columns = entry_starts.shape[0] - 1
    cdef uint32_t[::1] scratch = np.empty(NODE_ROWS + SLACK, np.uint32)
    cdef Tree tree
    limits = {
        "node_starts": nodes.shape[0],
        "payload_starts": payload.shape[0] - SLACK,
        "entry_starts": 2**62 if max_entries is None else max_entries,
    }
    for name, limit in limits.items():
        indptr = arrays[name]
        if len(indptr) != columns + 1 or columns < 0 or indptr[0] != 0:
            raise ValueError(f"{name} does not list every column")
        if indptr.max() > limit or (indptr[1:] < indptr[:columns]).any():
            raise ValueError(f"{name} is out of order or out of bounds")
    for column in range(columns):
        tree.node = <const Node*>&nodes[node_starts[column]]
        tree.end = <const Node*>&nodes[node_starts[column + 1]]
        tree.payload = &payload[payload_starts[column]]
        payload_size = payload_starts[column + 1] - payload_starts[column]
        if not is_well_formed(tree, payload_size, size, &scratch[0]):
            raise ValueError(f"the tree of column {column} is malformed")
        ones = 0
        while tree.node < tree.end:
            ones += tree.node.count
            tree.node += 1
        if ones != entry_starts[column + 1] - entry_starts[column]:
            raise ValueError(f"the tree of column {column} does not match its values")
