"""Which items each user has, without the ratings."""

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array


def items_by_user(columns: ColumnSet, threads: int | None) -> tuple[Array, Array]:
    """Return each user's popularity indices in CSR form, from the index that `columns` keeps."""
    indptr, packed, label_bits = columns.by_row(threads)
    items = packed & (2**label_bits - 1) if columns.grid.top else packed
    return indptr, items.astype(np.int32, copy=False)
