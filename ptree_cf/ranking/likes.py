"""Which ratings count as liking an item."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ptree import ColumnSet
from ptree.parallel.chunking import chunks
from ptree.parallel.threads import run_all
from ptree_cf.data.ratings import DECIMALS
from ptree_cf.data.user_rows import UserRows

_TOLERANCE = 0.25 / 10**DECIMALS  # It covers the rounding error of `lowest + step * code`.


@dataclass(eq=False)
class Likes:
    """Thresholds on a set of ratings, which are found on first use."""

    columns: ColumnSet
    threads: int | None

    @cached_property
    def threshold(self) -> float:
        """The lowest rating that is a like."""
        return _like_threshold(self.columns, self.threads)

    @cached_property
    def interest_threshold(self) -> float:
        """The lowest rating that shows interest, for a model that asks only who has what.

        Choosing to rate an item shows interest, except where the lowest value is the one way to
        say no: a thumb down, or the commonest rating by far.
        """
        lowest, step = self.columns.grid.intercept_and_slope
        return self.threshold if self.threshold < lowest + step else -math.inf

    @property
    def history_threshold(self) -> float:
        """The lowest rating that shows interest in a history: any but the scale's bottom."""
        lowest, _ = self.columns.grid.value_range
        return lowest + _TOLERANCE if self.columns.grid.top else -math.inf


def _like_threshold(columns: ColumnSet, threads: int | None) -> float:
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
