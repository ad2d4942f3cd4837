"""Finding a column's distinct values, and each row's index among them, which is its *code*."""

from typing import Any

import numpy as np

from ptree._util._distinct import Distinct, mark_offsets, recode
from ptree._util.arrays import Array

# A table with a slot for every integer in a range is worth building if it has at most this many
# slots for each integer that is looked up.
SLOTS_PER_INTEGER = 4
_BATCH = 1 << 16  # Making strings holds the GIL, and so Ctrl-C, but this many take only a moment.


def factorize_strings(texts: Any) -> tuple[Array, Array]:
    """Return the sorted distinct strings of a Polars or PyArrow column, and codes; -1 if null.

    This needs none of Polars' threads.
    """
    distinct, codes = Distinct(), np.empty(len(texts), np.int32)
    distinct.code_texts(texts, codes)
    order = distinct.text_order()
    values = np.empty(len(order), object)
    for start in range(0, len(order), _BATCH):
        values[start : start + _BATCH] = distinct.texts(order[start : start + _BATCH])
    return values, _in_order(codes, order)


def factorize_integers(integers: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values, as int64, and codes. There must be at least one value."""
    if integers.dtype != np.int32:
        integers = integers.astype(np.int64, copy=False)
    codes = np.empty(len(integers), np.int32)
    lowest, highest = int(integers.min()), int(integers.max())
    if highest - lowest < min(SLOTS_PER_INTEGER * len(integers), 2**31):
        is_seen = np.zeros(highest - lowest + 1, bool)
        mark_offsets(integers, lowest, codes, is_seen.view(np.uint8))
        offsets = np.flatnonzero(is_seen)
        return offsets + lowest, codes if is_seen.all() else _in_order(codes, offsets, len(is_seen))
    distinct = Distinct()
    distinct.code_integers(np.ascontiguousarray(integers, np.int64), codes)
    values = distinct.integers()
    order = values.argsort()
    return values[order], _in_order(codes, order)


def _in_order(codes: Array, order: Array, span: int = 0) -> Array:
    """Replace each code by its position in `order`. Codes that have gaps lie below `span`."""
    positions = np.empty(span or len(order), np.int32)
    positions[order] = np.arange(len(order), dtype=np.int32)
    recode(codes, positions)
    return codes
