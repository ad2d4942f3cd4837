"""Read rating files. Polars is imported where it is used, so that start-up stays quick."""

from __future__ import annotations

import re
import warnings
from os import PathLike
from typing import TYPE_CHECKING

from ptree.text.rows import Dialect, parse, refuse, typed_ids
from ptree.text.source import blaming, read_text
from ptree_cf._cells import Duplicates
from ptree_cf._layout import Column, Layout, find_layout
from ptree_cf._times import RULE, parse_times
from ptree_cf.ratings import Ratings

if TYPE_CHECKING:
    import polars as pl


def read_ratings(
    path: str | PathLike[str],
    *,
    user: Column = None,
    item: Column = None,
    rating: Column = None,
    time: Column = None,
    duplicates: Duplicates | None = None,
    like: Ratings | None = None,
    encoding: str = "utf-8",
) -> Ratings:
    """Read a rating file or purchase log. With `like`, the ids take the types of its ids.

    See `read_table` for the column options, and `Ratings` for `duplicates`.
    """
    id_types = None if like is None else like.id_types
    table = read_table(
        path, user=user, item=item, rating=rating, time=time, id_types=id_types, encoding=encoding
    )
    return Ratings.from_frame(table, duplicates=duplicates)


def read_table(
    path: str | PathLike[str],
    *,
    user: Column = None,
    item: Column = None,
    rating: Column = None,
    time: Column = None,
    id_types: tuple[type, type] | None = None,
    encoding: str = "utf-8",
) -> pl.DataFrame:
    """Return a file's rows in order: user, item and, where it has them, rating and time.

    Each column option is a header name or a position from 1; `rating=False` and `time=False`
    leave that column out. `id_types`, such as `(int, str)`, forces the user and item id types.
    Rows with an empty rating are left out with a warning; any other bad row is a ValueError.
    """

    if id_types is not None and [kind in (int, str) for kind in id_types] != [True, True]:
        raise TypeError(f"id_types must be a pair of int or str, not {id_types!r}")
    text = read_text(path, encoding)
    with blaming(path):
        layout = find_layout(text, {"user": user, "item": item, "rating": rating, "time": time})
        kinds = {
            index: float if role == "rating" else int for role, index in layout.columns.items()
        }
        rows = parse(
            text, Dialect(layout.separator, layout.width, layout.first, kinds), layout.columns
        )
        del text
        table = _convert(rows, layout, id_types or (None, None))
    if unrated := len(rows) - len(table):
        line = rows["line"].filter(rows["rating"].is_null())[0]
        message = f"left out {unrated:,} of {len(rows):,} rows with an empty rating"
        warnings.warn(f"{path}: {message}, first at line {line}", stacklevel=2)
    return table


def _convert(
    rows: pl.DataFrame, layout: Layout, id_types: tuple[type | None, type | None]
) -> pl.DataFrame:
    """Check the fields and give them their types."""
    import polars as pl

    for role in ("user", "item"):
        refuse(rows, role, rows[role].is_null(), f"the {role} id is missing")
    # A second header or a row of totals would pass for ids, and turn integer ids into text.
    user, item = rows["user"], rows["item"]
    if layout.header and user.dtype == item.dtype == pl.String:
        names = [layout.header[layout.columns[role]] for role in ("user", "item")]
        refuse(rows, "user", (user == names[0]) & (item == names[1]), "the header is repeated")
    for ids in user, item:
        total = re.fullmatch("(?i)(grand )?totals?:?", str(ids[-1]))
        if total and ids.cast(pl.Int64, strict=False).null_count() == 1:
            raise ValueError(f"line {rows['line'][-1]} is a row of totals: remove it")
    # An empty column is what a separator at the end of each row leaves.
    for role in ("time",) if layout.header else ("time", "rating"):
        if role in rows and rows[role].is_null().all():
            rows = rows.drop(role)
    if "rating" in rows:
        if rows["rating"].has_nulls():
            rows = rows.drop_nulls("rating")
        if rows.is_empty():
            raise ValueError("every rating is empty: pass rating=False to read a purchase log")
        rows = rows.with_columns(_ratings(rows))
    if "time" in rows:
        rows = rows.with_columns(_times(rows))
    return rows.with_columns(
        typed_ids(rows, "user", id_types[0]), typed_ids(rows, "item", id_types[1])
    ).drop("line")


def _ratings(rows: pl.DataFrame) -> pl.Series:
    import polars as pl

    text = rows["rating"]  # or numbers already, which pass straight through
    values = text.cast(pl.Float64, strict=False)
    if values.has_nulls():
        unclear = text.str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$")
        problem = "the comma in the rating {!r} could mark decimals or thousands: use a point"
        refuse(rows, "rating", unclear, problem)
        values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    bad = ~values.is_finite().fill_null(False)
    refuse(rows, "rating", bad, "the rating {!r} is not a finite number")
    return values


def _times(rows: pl.DataFrame) -> pl.Series:
    advice = " (time=False reads the file without times)"
    refuse(rows, "time", rows["time"].is_null(), "the time is missing" + advice)
    times = parse_times(rows["time"])
    refuse(rows, "time", times.is_null(), f"cannot read the time {{!r}}: {RULE}{advice}")
    return times
