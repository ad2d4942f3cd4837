"""Building the parts of a `Ratings` from the caller's columns: checking, sorting and merging."""

from collections.abc import Callable
from operator import length_hint
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree.encoding.coerce import as_numbers
from ptree.encoding.fixed_point import encode
from ptree.parallel.threads import run_all
from ptree_cf.data.events import PairEvents, as_weights
from ptree_cf.data.id_index import IdIndex
from ptree_cf.data.raw_ids import from_arrow
from ptree_cf.data.sorting import sort_coo
from ptree_cf.data.timestamps import as_days, as_times, from_days

Duplicates = Literal["first", "last", "mean"]

DECIMALS = 6  # ratings are rounded to this many
_WORTH_THREADS = 1 << 17  # rows
_SAMPLED_RATINGS = 100  # enough to show whether rounding merges most of them


class Parts(NamedTuple):
    """What a `Ratings` holds. There are `events` only if a log has repeats or weights."""

    user_ids: IdIndex
    item_ids: IdIndex
    columns: ColumnSet
    times: Array | None
    events: PairEvents | None


def build(
    users: Any, items: Any, values: Any, times: Any, weights: Any, duplicates: Duplicates | None
) -> Parts:
    """Do the work of the constructor of `Ratings`, whose arguments these are."""
    threads = None if length_hint(users) > _WORTH_THREADS else 1
    (user_ids, rows), (item_ids, columns) = run_all(
        lambda task: IdIndex.encode(*task), [(users, "user"), (items, "item")], threads
    )
    given = {} if values is None else {"ratings": _narrowed(as_ratings(values))}
    days = as_days(times)
    if times is not None:
        given["times"] = as_times(times) if days is None else days
    if weights is not None:
        given["weights"] = as_weights(weights)
    _check_lengths(users=rows, items=columns, **given)

    columns, rows, *carried = sort_coo(columns, rows, *given.values())
    given = dict(zip(given, carried, strict=True))
    del carried
    ratings = np.ones(len(rows), np.uint8) if values is None else given.pop("ratings")
    _check_rounding(ratings)
    times, events = given.pop("times", None), None
    repeats = np.append(False, (rows[1:] == rows[:-1]) & (columns[1:] == columns[:-1]))
    if values is None and (weights is not None or repeats.any()):
        if days is not None:
            times, days = from_days(times), None
        events = PairEvents.of(repeats, times, given.get("weights"))
        times, firsts = events.latest_times(), events.starts[:-1]
        columns, rows, ratings = columns[firsts], rows[firsts], ratings[: len(firsts)]
    elif repeats.any():
        grid, codes = encode(ratings, "ratings", from_zero=False, round_to=DECIMALS)

        def describe_pair(at: int) -> str:
            user, item = user_ids.values.item(rows[at]), item_ids.values.item(columns[at])
            return f"user {user!r} gave item {item!r}"

        ratings, times = _resolve_duplicates(
            repeats, grid.values(codes), times, duplicates, describe_pair
        )
        columns, rows = columns[~repeats], rows[~repeats]
    indptr = columns.searchsorted(np.arange(len(item_ids) + 1, dtype=columns.dtype))
    store = ColumnSet(indptr, rows.view(np.uint32), ratings, len(user_ids), DECIMALS)
    if days is not None:
        del columns, rows, ratings, repeats  # to make room for the dates
        times = from_days(times)
    return Parts(user_ids, item_ids, store, times, events)


def as_ratings(values: ArrayLike) -> Array:
    """`values` as an array of numbers, of which none may be missing or infinite."""
    ratings, missing = as_numbers(from_arrow(values), "ratings")
    if missing is not None:
        raise ValueError(f"the rating in row {missing.argmax()} is NaN or missing")
    if ratings.dtype.kind == "f" and np.isinf(ratings).any():
        raise ValueError(f"the rating in row {np.isinf(ratings).argmax()} is infinite")
    return ratings


def _narrowed(ratings: Array) -> Array:
    """Return small whole ratings as bytes, which are quicker to sort and to encode."""
    for part in ratings[:_SAMPLED_RATINGS], ratings:
        with np.errstate(invalid="ignore"):
            narrow = part.astype(np.int8)
        if not (narrow == part).all():
            return ratings
    return narrow


def _check_rounding(ratings: Array) -> None:
    """Refuse ratings if rounding would merge half of a sample's different values."""
    if ratings.dtype.kind != "f":
        return
    ends = ratings.min(), ratings.max()
    sample = np.append(ratings[:: 1 + len(ratings) // _SAMPLED_RATINGS], ends).astype(np.float64)
    sample.sort()
    # Values that differ only by the error of float arithmetic are meant to be merged.
    noise = np.abs(sample).max() * max(1e-12, 4 * float(np.finfo(ratings.dtype).eps))
    distinct = sample[np.append(True, np.diff(sample) > noise)]
    if 2 * len({round(value, DECIMALS) for value in distinct.tolist()}) <= len(distinct):
        raise ValueError(
            f"ratings are kept to {DECIMALS} decimals, which would lose the differences between "
            f"ones such as {distinct[0]:.12g} and {distinct[1]:.12g}: rescale them"
        )


def _check_lengths(**arrays: Array) -> None:
    if len(set(map(len, arrays.values()))) > 1:
        counts = ", ".join(f"{len(array)} {name}" for name, array in arrays.items())
        raise ValueError(f"arrays of unequal length: {counts}")
    if len(arrays["users"]) == 0:
        raise ValueError("no ratings: the input has no rows")


def _resolve_duplicates(
    repeats: Array,
    values: Array,
    times: Array | None,
    duplicates: Duplicates | None,
    describe_pair: Callable[[int], str],
) -> tuple[Array, Array | None]:
    """Keep one value and one time for each pair of a user and an item.

    The rows are sorted by pair, and `repeats` marks each that has the same pair as the row before.
    The latest time wins, and `duplicates` decides among rows that tie. `describe_pair(row)` begins
    the error message for a pair that is left undecided.
    """
    firsts = np.flatnonzero(~repeats)
    pair_of_row = np.cumsum(~repeats) - 1
    rows = np.arange(len(values))
    if times is not None:
        latest = np.maximum.reduceat(times, firsts)
        rows, times = rows[times == latest[pair_of_row]], latest
        firsts = np.flatnonzero(np.diff(pair_of_row[rows], prepend=-1))
    values, ends = values[rows], np.append(firsts[1:], len(rows))

    lowest, highest = np.minimum.reduceat(values, firsts), np.maximum.reduceat(values, firsts)
    differ = lowest != highest
    if duplicates is None and differ.any():
        pair = differ.argmax()
        raise ValueError(
            f"{describe_pair(rows[firsts[pair]])} both {lowest[pair]} and {highest[pair]}"
            f"{'' if times is None else ' at the same time'}: "
            "pass duplicates='last', 'first' or 'mean'"
        )
    if duplicates == "mean":
        ascending = values[
            np.lexsort((values, pair_of_row[rows]))
        ]  # so that row order cannot matter
        means = np.add.reduceat(ascending, firsts, dtype=np.float64) / (ends - firsts)
        return np.where(differ, means, lowest), times
    return values[ends - 1 if duplicates == "last" else firsts], times
