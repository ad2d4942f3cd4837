"""Cutting a range of work into tasks."""

from itertools import pairwise

import numpy as np

from ptree._util.arrays import Array, indptr_of

CHUNK = 1 << 18  # this many elements stay in cache while NumPy makes several passes over them


def chunks(stop: int, size: int = CHUNK, start: int = 0) -> list[slice]:
    """Cut the range from `start` to `stop` into slices of `size`. The last may be shorter."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def balanced_chunks(costs: Array, cost_each: float) -> list[slice]:
    """Cut the indices of `costs` into consecutive slices that each cost about `cost_each`."""
    cost_before = indptr_of(costs)
    if cost_before[-1] <= cost_each:
        return chunks(len(costs), max(len(costs), 1))
    cuts = np.flatnonzero(np.diff(np.floor(cost_before[:-1] / cost_each))) + 1
    return [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(costs)])]
