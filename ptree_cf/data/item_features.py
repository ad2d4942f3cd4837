"""Turn item features, given as a table or a mapping from item to tags, into a sparse matrix."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of, is_missing
from ptree._util.validation import checked_array
from ptree_cf.data.id_index import UNKNOWN, IdIndex
from ptree_cf.data.ratings import Ratings

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_TAG_SEPARATOR = "|"  # as in MovieLens and MovieTweetings
# A numeric feature is centred if more than this share of the items have it, or if its standard
# deviation is below this share of its largest weight.
_COMMON_SHARE, _NARROW_SPREAD = 0.9, 0.02
_CONSTANT_SPREAD = 1e-9  # a share of the largest weight that is only rounding error


class _Entries(NamedTuple):
    """The features in one column of the input: the row, the name and the weight of each."""

    rows: Array
    names: Array
    weights: Array


class ItemFeatures:
    """A CSR matrix with a row for each item and a column for each of `count` features.

    Item `ids.values[k]` has `features[indptr[k]:indptr[k + 1]]`, with the matching `weights`.
    """

    def __init__(self, ids: IdIndex, indptr: Array, features: Array, weights: Array) -> None:
        self.ids = ids
        self.indptr = indptr
        self.features = features
        self.weights = weights
        self.count = int(features.max(initial=-1)) + 1

    def __repr__(self) -> str:
        return f"<{self.count:,} features of {len(self.ids):,} items>"

    @classmethod
    def of(cls, source: Any) -> ItemFeatures:
        """Build from a mapping or a frame. The order of the items and tags makes no difference."""
        if isinstance(source, cls):
            return source
        if hasattr(type(source), "collect") or hasattr(source, "columns"):
            items, columns = _read_table(source)
        elif hasattr(source, "items") and hasattr(source, "keys"):
            items, columns = list(source.keys()), {"": [tags for _, tags in source.items()]}
        else:
            raise TypeError(
                "item_features must be a mapping from item to tags, or a pandas or Polars frame "
                f"with an item column, not {type(source).__name__}"
            )
        if not len(items) or not columns:
            raise ValueError("item_features is empty")
        ids, indices = IdIndex.encode(items, "item")
        parts = [_read_column(name, values) for name, values in columns.items()]
        rows, names, weights = map(np.concatenate, zip(*parts, strict=True))
        return cls._from_entries(ids, indices[rows], names, weights)

    @classmethod
    def _from_entries(
        cls, ids: IdIndex, items: Array, names: Array, weights: Array
    ) -> ItemFeatures:
        if not np.isfinite(weights).all():
            raise ValueError("item_features must be finite")
        known, features = IdIndex.encode(names, "feature")
        pairs = items * np.int64(len(known)) + features
        pairs, first, same = np.unique(pairs, return_index=True, return_inverse=True)
        if (differ := weights != weights[first][same]).any():
            item, name = ids.values.item(items[differ.argmax()]), names[differ.argmax()]
            raise ValueError(
                f"item_features gives item {item!r} two values of {name.removeprefix('=')!r}: "
                "leave that out, or map each item to {tag: weight}"
            )
        items, features = np.divmod(pairs, max(len(known), 1))
        weights = _comparable(features, weights[first], len(ids))
        # A feature of one item alone, such as its title, says nothing about any other.
        kept = (np.bincount(features, weights != 0)[features] > 1) & (weights != 0)
        if not kept.any():
            raise ValueError(
                "no two items in item_features share a feature: "
                f"give each a list of tags, or text with {_TAG_SEPARATOR!r} between them"
            )
        indptr = indptr_of(np.bincount(items[kept], minlength=len(ids)))
        features = np.unique(features[kept], return_inverse=True)[1].astype(np.int32)
        return cls(ids, indptr, features, weights[kept].astype(np.float32))

    def to_stored(self) -> dict[str, Array]:
        """Return the arrays that a saved model holds."""
        arrays = {"starts": self.indptr, "features": self.features, "weights": self.weights}
        return self.ids.to_stored() | arrays

    @classmethod
    def from_stored(cls, arrays: dict[str, Array]) -> ItemFeatures:
        """Rebuild from the result of `to_stored`, and check the arrays."""
        ids = IdIndex.from_stored(arrays, "item")
        indptr = checked_array(arrays["starts"], np.int64, (len(ids) + 1,))
        features = checked_array(arrays["features"], np.int32, (indptr[-1],))
        if indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
            raise ValueError("the item features are out of order")
        weights = checked_array(arrays["weights"], np.float32, features.shape)
        return cls(ids, indptr, features, weights)

    def matrix_by_popularity(self, ratings: Ratings) -> tuple[csr_array, Array]:
        """Return the matrix with its rows in a model's order, and the row of each of `ids`.

        The rated items come first, by popularity index, and then the items that nobody has rated.
        """
        from scipy import sparse

        try:
            indices = ratings.item_ids.find(self.ids.values)
        except TypeError as error:
            raise TypeError(f"item_features do not match the ratings: {error}") from None
        unrated = indices == UNKNOWN
        if unrated.all():
            raise ValueError(
                f"item_features has none of the rated items: it has {self.ids.values.item(0)!r}, "
                f"and they include {ratings.items.item(0)!r}"
            )
        rows = ratings.columns.popularity_index[indices]
        rows[unrated] = len(ratings.items) + np.arange(unrated.sum())
        coordinates = rows.repeat(np.diff(self.indptr)), self.features
        shape = len(ratings.items) + unrated.sum(), self.count
        return sparse.csr_array((self.weights, coordinates), shape), rows


def _read_table(frame: Any) -> tuple[Any, dict[str, Any]]:
    """Split a pandas or Polars frame into its item ids and its other columns."""
    from ptree.readers.column_roles import find_item_id  # on first use, to keep start-up quick
    from ptree_cf.data.frames import named_columns

    columns = named_columns(frame)
    # A genre's column of flags may well be called "Film" or "Game".
    name = find_item_id([name for name in columns if not _is_flags(columns[name])])
    index = getattr(frame, "index", None)
    # pandas numbers rows by default; any other index holds the ids, unless a column does.
    label = getattr(index, "name", None)
    if label is not None and (name is None or find_item_id([str(label), name]) != name):
        return index, columns
    if name is not None:
        return columns.pop(name), columns
    if index is not None and type(index).__name__ != "RangeIndex":
        return index, columns
    raise ValueError(
        f"item_features has no item column among {', '.join(map(repr, columns))}: name one 'item'"
    )


def _is_flags(column: Any) -> bool:
    values = column.to_list()
    return len(values) > 2 and all(isinstance(v, numbers.Real) and v in (0, 1) for v in values)


def _read_column(column: str, source: Any) -> _Entries:
    """Read a column of numbers as one feature, and one of vectors or of tags as many."""
    values = source if isinstance(source, list) else source.to_list()
    given = [(row, value) for row, value in enumerate(values) if not _is_empty(value)]
    if column and all(isinstance(value, numbers.Real | np.bool_) for _, value in given):
        found = [(row, column, value) for row, value in given]
    elif _are_vectors([value for _, value in given]):
        found = [(row, f"{column}[{at}]", v) for row, each in given for at, v in enumerate(each)]
    else:
        found = [
            (row, f"{column}={tag}", weight) for row, tags in given for tag, weight in _tags(tags)
        ]
    rows, names, weights = zip(*found, strict=True) if found else ((), (), ())
    return _Entries(
        np.array(rows, np.int64), np.array(names, object), np.array(weights, np.float64)
    )


def _are_vectors(values: list[Any]) -> bool:
    """Numbers in lists of one length are weights by position, unless they could be ids of tags."""
    if not all(isinstance(each, list | tuple | np.ndarray) for each in values):
        return False
    if len({len(each) for each in values}) != 1 or not len(values[0]):
        return False
    if not all(isinstance(v, numbers.Real | np.bool_) for each in values for v in each):
        return False
    table = np.sort(np.array(values, float), axis=1)
    has_repeats = (table[:, 1:] == table[:, :-1]).any()
    return bool(has_repeats or (table != table.round()).any() or np.isin(table, (0, 1)).all())


def _is_empty(value: Any) -> bool:
    return not isinstance(value, Iterable) and is_missing(value)


def _tags(tags: Any) -> Iterator[tuple[Any, float]]:
    if isinstance(tags, str):
        tags = tags.split(_TAG_SEPARATOR)
    elif not isinstance(tags, Iterable):
        tags = [tags]
    for tag in tags:
        weight = tags[tag] if isinstance(tags, Mapping) else 1
        if not isinstance(weight, numbers.Real | np.bool_):
            yield f"{tag}={weight}", 1
        elif isinstance(tag, float) and not tag.is_integer() and not is_missing(tag):
            raise ValueError(
                f"item_features has {tag} as a tag: give numbers as the columns of a table, "
                "or as lists of one length"
            )
        elif not _is_empty(tag) and not is_missing(weight) and str(tag).strip():
            yield str(tag).strip(), float(weight)


def _comparable(features: Array, weights: Array, items: int) -> Array:
    """Bring the weights of all the features to about the same scale.

    A feature with weights beyond ±1 is divided by its largest. If nearly all items have it, or its
    values are close together as years are, then only their differences say anything. Such a feature
    is centred and divided by twice its standard deviation instead.
    """
    counts, largest = np.bincount(features), np.ones(features.max(initial=0) + 1)
    np.maximum.at(largest, features, np.abs(weights))
    centered = weights - (np.bincount(features, weights) / counts)[features]
    spreads = np.sqrt(np.bincount(features, centered**2) / counts)
    is_measure = (counts > _COMMON_SHARE * items) | (spreads < _NARROW_SPREAD * largest)
    is_measure &= (largest > 1) & (spreads > _CONSTANT_SPREAD * largest)
    scales = np.where(is_measure, 2 * spreads, largest)[features]
    comparable: Array = np.where(is_measure[features], centered, weights) / scales
    return comparable
