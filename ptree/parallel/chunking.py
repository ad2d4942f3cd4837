"""Cutting a range of work into tasks."""

from itertools import pairwise

import numpy as np

from ptree._util.arrays import Array, indptr_of

CHUNK = 1 << 18  # elements that NumPy can pass over several times while they stay in cache


def chunks(stop: int, size: int = CHUNK, start: int = 0) -> list[slice]:
    """Cut a range into slices of `size`."""
    return [slice(at, min(at + size, stop)) for at in range(start, stop, size)]


def balanced_chunks(costs: Array, cost_each: float) -> list[slice]:
    """Cut things into slices that cost about `cost_each`."""
    starts = indptr_of(costs)
    if starts[-1] <= cost_each:
        return chunks(len(costs), max(len(costs), 1))
    cuts = np.flatnonzero(np.diff(starts[:-1] // cost_each)) + 1
    return [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(costs)])]
