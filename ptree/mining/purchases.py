"""Turn lists of items, and rows of a basket and an item, into baskets in CSR form."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of, is_missing
from ptree._util.factorize import factorize_integers, factorize_strings
from ptree.mining._eclat import encode_baskets
from ptree.mining.titles import commonest_titles
from ptree.parallel.threads import interruptible
from ptree.readers.lazy import pl
from ptree.readers.values import LINE, parse_numbers
from ptree.tree._ptree import PTree

_ROW = "__row__"  # a row's position before any were left out


class Purchases(NamedTuple):
    """Baskets in CSR form: basket b has the items `names[codes[indptr[b]:indptr[b + 1]]]`.

    The names are sorted ascending. `origin` says which part of the input gave what, and
    `item_column` names the column that had the items, if one did.
    """

    names: pl.Series
    codes: Array
    indptr: Array
    origin: str
    item_column: str | None = None
    titles: pl.DataFrame | None = None

    @property
    def size(self) -> int:
        """The number of baskets."""
        return len(self.indptr) - 1

    @property
    def description(self) -> str:
        """What was read, as a sentence."""
        return f"Read {self.size:,} baskets of {len(self.names):,} items ({self.origin})."

    def only(self, wanted: PTree | None) -> Purchases:
        """Keep the baskets of the wanted rows, given that each row of the input was a basket."""
        if wanted is None:
            return self
        is_wanted, lengths = wanted.to_bools(), np.diff(self.indptr)
        used, codes = np.unique(self.codes[np.repeat(is_wanted, lengths)], return_inverse=True)
        return Purchases(
            self.names.gather(used),
            codes.astype(np.int32),
            indptr_of(lengths[is_wanted]),
            self.origin + _rows_note(wanted),
        )


def from_lists(baskets: Any) -> Purchases:
    """Encode an iterable of baskets, each of which is an iterable of items."""
    if not hasattr(baskets, "__iter__"):
        raise TypeError(f"expected baskets, a table or a path, not {type(baskets).__name__}")
    items, codes, indptr = encode_baskets(
        baskets.to_list() if isinstance(baskets, pl.Series) else baskets
    )
    kinds = {int if issubclass(kind, int | np.integer) else kind for kind in set(map(type, items))}
    if kinds - {int} and not all(issubclass(kind, str) for kind in kinds):
        if any(map(is_missing, items)):
            raise ValueError("a basket has a missing item, None or NaN: leave it out")
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise TypeError(f"items must be all int or all str, not {names}")
    plain = list(map(int if kinds <= {int} else str, items))
    distinct = pl.Series(plain, dtype=pl.Int64 if kinds <= {int} else pl.String)
    origin = "a list for each basket"
    if "" in plain:  # `csv.reader` leaves the padding of short rows
        numbers = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
        return from_numbered(numbers, distinct.gather(codes), len(indptr) - 1, origin)
    order = distinct.arg_sort().to_numpy()
    sorted_index = np.empty(len(order), np.int32)
    sorted_index[order] = np.arange(len(order))
    return Purchases(distinct.gather(order), sorted_index[codes], indptr, origin)


def from_numbered(numbers: Array, items: pl.Series, size: int, origin: str) -> Purchases:
    """Encode items, each with the number of its basket from 0. A blank is no item."""
    items = as_ids(items)
    if items.has_nulls():
        numbers, items = numbers[items.is_not_null().to_numpy()], items.drop_nulls()
    if items.dtype.is_integer():
        items = items.cast(pl.UInt64 if items.dtype == pl.UInt64 else pl.Int64)
    names, codes = _factorized(items)
    ordered = interruptible(len(codes), lambda: codes[numbers.argsort(kind="stable")])
    return Purchases(names, ordered, indptr_of(np.bincount(numbers, minlength=size)), origin)


def _factorized(column: pl.Series) -> tuple[pl.Series, Array]:
    """Return the sorted distinct values of a column with no nulls, and each row's index there."""
    if column.dtype == pl.String:
        values, codes = interruptible(len(column), factorize_strings, column)
    elif column.dtype == pl.Int64 and len(column):
        values, codes = interruptible(len(column), factorize_integers, column.to_numpy())
    else:
        return column.unique().sort(), column.rank("dense").to_numpy().astype(np.int32) - 1
    return pl.Series(column.name, values.tolist(), column.dtype), codes


def from_lines(rows: pl.DataFrame, origin: str, size: int | None = None) -> Purchases:
    """Encode what `parse_baskets` returns."""
    numbers = rows["basket"].to_numpy().astype(np.int64) - 1
    return from_numbered(numbers, rows["item"], size or 0, origin)


def from_pairs(
    columns: Mapping[str, pl.Series],
    basket: Sequence[str],
    item: str,
    user: str | None,
    quantity: str | None,
    title: Sequence[str],
    wanted: PTree | None,
) -> Purchases:
    """Encode the wanted rows of a basket and an item, given the columns' names for each role."""
    if LINE not in columns:  # The readers of text have done this already.
        columns = {name: blanks_as_nulls(column) for name, column in columns.items()}
    rows = pl.DataFrame(dict(columns))
    if wanted is not None:
        rows = rows if LINE in rows else rows.with_row_index(_ROW)
        rows = rows.filter(wanted.to_bools())
    is_kept = rows[item].is_not_null()
    reasons = {f"with no {item!r}": rows[item].null_count()}
    if quantity:
        amounts = rows[quantity]
        amounts = parse_numbers(amounts) if amounts.dtype == pl.String else amounts.cast(pl.Float64)
        is_return = (amounts <= 0).fill_null(False) & is_kept
        reasons[f"whose {quantity!r} is 0 or less"] = int(is_return.sum())
        is_kept &= ~is_return
    for name in basket:
        has_none = rows[name].is_null() & is_kept
        if name == user:  # a guest's purchases belong to no customer
            reasons[f"with no {name!r}"] = int(has_none.sum())
            is_kept &= ~has_none
        elif has_none.any():
            at = has_none.arg_true()[0]
            row = rows[_ROW][at] if _ROW in rows else at
            place = f"line {rows[LINE][at]}" if LINE in rows else f"row {row}"
            raise ValueError(f"{place}: the basket is missing from {name!r}")
    if left_out := [f"{count:,} row(s) {why}" for why, count in reasons.items() if count]:
        warnings.warn(f"left out {' and '.join(left_out)}", stacklevel=2)
        rows = rows.filter(is_kept)
    keys = list(basket)
    # A basket that only one user has is whole already, even if its first rows have no user.
    if user and user not in keys:
        owners = rows.select(*keys, user).drop_nulls().unique()
        keys = [user, *keys] if owners.select(keys).is_duplicated().any() else keys
    key = rows[keys[0]] if len(keys) == 1 else rows[keys].to_struct()
    numbers = _factorized(key)[1] if len(keys) == 1 else key.rank("dense").to_numpy() - 1
    origin = f"basket: {' and '.join(keys)}; item: {item}" + f"; quantity: {quantity}" * bool(
        quantity
    )
    found = from_numbered(numbers, rows[item], 0, origin + _rows_note(wanted))
    titles = commonest_titles(as_ids(rows[item]), [rows[n] for n in title]) if title else None
    return found._replace(item_column=item, titles=titles)


def _rows_note(wanted: PTree | None) -> str:
    if wanted is None:
        return ""
    return f"; {wanted.count():,} of {len(wanted):,} rows meet the condition"


def as_ids(column: pl.Series) -> pl.Series:
    """Make blanks null. Whole floats become integers, as pandas makes floats to hold a blank."""
    ids = blanks_as_nulls(column)
    return ids.cast(pl.Int64) if ids.dtype.is_float() and (ids == ids.round()).all() else ids


def blanks_as_nulls(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
        column = column.cast(pl.String)
    if column.dtype == pl.String:
        is_blank = (column.str.strip_chars() == "").fill_null(False)
        return column.set(is_blank, None) if is_blank.any() else column
    return column.fill_nan(None) if column.dtype.is_float() else column
