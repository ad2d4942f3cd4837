"""Which items a list may have."""

from typing import Any

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.raw_ids import as_ids


def denied_items(ratings: Ratings, allow: Any, deny: Any) -> Array | None:
    """Return 1, by popularity index, for each item that is not in `allow` or is in `deny`.

    Unknown ids in either change nothing. Without any filter, return None.
    """
    if allow is None and deny is None:
        return None
    denied = np.full(len(ratings.items), allow is not None, np.uint8)
    if allow is not None:
        denied[_popularity_indices(ratings, allow)] = 0
    if deny is not None:
        denied[_popularity_indices(ratings, deny)] = 1
    return denied


def _popularity_indices(ratings: Ratings, items: Any) -> Array:
    listed = list(items) if isinstance(items, set | frozenset) else items
    indices = ratings.item_ids.find(as_ids(listed, "item"))
    pop_indices: Array = ratings.columns.popularity_index[indices[indices != UNKNOWN]]
    return pop_indices
