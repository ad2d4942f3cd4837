"""Which ratings count as liking an item."""

import numpy as np

from ptree import ColumnSet
from ptree.parallel.chunking import chunks
from ptree.parallel.threads import run_all
from ptree_cf.data.ratings import DECIMALS
from ptree_cf.data.user_rows import UserRows

_TOLERANCE = 0.25 / 10**DECIMALS  # It covers the rounding error of `lowest + step * code`.


def like_threshold(columns: ColumnSet, threads: int | None) -> float:
    """Return the lowest rating that is a like: the scale's middle, or the median if it is lower.

    The lowest of several values is never a like, however common it is.
    """
    _, packed, label_bits, lowest, step = UserRows.of(columns, threads)
    count, middle = int(columns.indptr[-1]), columns.grid.top / 2

    def count_below_middle(chunk: slice) -> int:
        return int(np.count_nonzero(packed[chunk] < int(middle + 0.5) << label_bits))

    # Counting is much quicker than finding the median, which is seldom the lower of the two.
    if 2 * sum(run_all(count_below_middle, chunks(count), threads)) >= count:
        middle = min(middle, float(np.median(packed[:count] >> label_bits, overwrite_input=True)))
    if columns.grid.top:
        middle = max(middle, 0.5)
    return float(lowest + step * middle - _TOLERANCE)
