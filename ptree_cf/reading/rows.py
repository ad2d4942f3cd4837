"""Check the values of a rating file, give them their types, and count the rows left out."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ptree.readers.column_roles import is_usual_time
from ptree.readers.columns import Columns
from ptree.readers.conditions import typed_for_condition
from ptree.readers.lazy import pl
from ptree.readers.values import LINE, parse_numbers, refuse, refuse_thousands
from ptree.table.expressions import names_in
from ptree_cf.data.building import Duplicates
from ptree_cf.data.frames.guests import are_guests, no_ids, with_guests
from ptree_cf.data.frames.selection import WeightMap, report_left_out, rows_meeting, select_rows
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.timestamps import TIME_RULE, parse_times, warn_of_unread_times

IdTypes = Sequence[type | None]  # of the users and of the items

_ROLES = "user", "item", "rating", "time", "weight"
_SAMPLED_IDS = 10_000
_UNRATED = "with an empty rating"


class Rows(NamedTuple):
    """What was read from a file of ratings or events.

    Attributes:
        table: `user`, `item` and, where the file has them, `rating`, `time` and `weight`.
        origins: For each of those columns, a few words on where in the file it was.
        left_out: The number of rows that were left out, for each reason.
        first_unrated: The line of the first row with an empty rating, if there is one.
    """

    table: pl.DataFrame
    origins: Mapping[str, str]
    left_out: Mapping[str, int] = {}
    first_unrated: int | None = None

    def report(self, source: str) -> None:
        """Warn of the rows that were left out, or raise ValueError if that is all of them."""
        if self.table.is_empty() and _UNRATED in self.left_out:
            raise ValueError("every rating is empty: pass rating=False to read an event log")
        reasons = {_UNRATED: f"{_UNRATED}, first at line {self.first_unrated}"}
        counts = {reasons.get(reason, reason): count for reason, count in self.left_out.items()}
        report_left_out(counts, len(self.table) + sum(counts.values()), source)


def to_ratings(table: pl.DataFrame, duplicates: Duplicates | None) -> Ratings:
    """Make ratings from the `table` of some `Rows`."""
    users, items, values, times, weights = (table.get_column(role, default=None) for role in _ROLES)
    return Ratings(users, items, values, times=times, weights=weights, duplicates=duplicates)


def convert(
    found: Columns,
    origins: Mapping[str, str],
    types: IdTypes,
    *,
    every_row: bool = False,
    date_order: str | None = None,
    is_time_named: bool = False,
    weight_map: WeightMap | None = None,
    where: str | None = None,
    keep_bytes: bool = False,
) -> Rows:
    """Check the columns that have roles. With `every_row`, guests and returns are not left out.

    Beside those, `found` has each column that `where` names, under its `condition_key`. Ratings
    become floats, unless they were read as bytes and `keep_bytes` is set.
    """
    if found.rows.is_empty():
        raise ValueError("there are no rows")
    if "user" not in found.rows:
        nobody = found.rows.with_columns(user=pl.lit(None, pl.Int64))
        found = found._replace(rows=nobody, headings={"user": ""} | found.headings)
    _refuse_repeated_header(found)
    # `select` would copy every column, to join its chunks.
    names = [LINE, *_ROLES, "session", "quantity"]
    present = {*found.names(), LINE, "user", "item", *{"weight", "session"} & {*found.headings}}
    rows = pl.DataFrame([found.rows[name] for name in names if name in present])
    if not found.is_text:
        rows = rows.with_columns(
            pl.col(pl.Categorical, pl.Enum).cast(pl.String),
            pl.col(pl.Float32, pl.Float64).fill_nan(None),
        )
    if every_row:
        rows = rows.drop("quantity", strict=False)
    takes_guests = "session" in rows or not (every_row or "rating" in rows)
    is_guest = are_guests(rows["user"]) if takes_guests else None
    is_wanted = None if where is None else _rows_meeting(where, found, date_order)
    table, left_out = select_rows(rows, is_guest, is_wanted, weight_map)
    for role in ("item",) if takes_guests else ("user", "item"):
        found._replace(rows=table).refuse_missing(role, f"{role} id")
    table = table.drop("time") if "time" in table and not table["time"].count() else table
    first_unrated = None
    if "rating" in table and table["rating"].has_nulls():
        left_out[_UNRATED] = table["rating"].null_count()
        first_unrated = table[LINE].filter(table["rating"].is_null())[0]
        table = table.drop_nulls("rating")
    if table.is_empty():
        return Rows(table.drop(LINE), origins, left_out)
    if "rating" in table and not (keep_bytes and table["rating"].dtype == pl.Int8):
        table = table.with_columns(_ratings(table))
    if "time" in table:
        heading = found.headings["time"]
        try:
            table = table.with_columns(_times(table, date_order))
        except ValueError as error:
            if is_time_named or not heading or is_usual_time(heading):
                raise ValueError(f"{error} (time=False reads the file without times)") from None
            warn_of_unread_times(heading, error)
            table = table.drop("time")
    described = {role: origins[role] for role in table.columns if role in origins}
    found = found._replace(rows=table)
    table = table.with_columns(_users(found, types[0]), checked_ids(found, "item", types[1]))
    table = pl.DataFrame([table[role] for role in _ROLES if role in table])
    return Rows(table, described, left_out, first_unrated)


def condition_key(name: str) -> str:
    """Name a column that a condition uses, apart from the roles, one of which it may also have."""
    return f"where {name}"


def _rows_meeting(where: str, found: Columns, date_order: str | None) -> pl.Series:
    """Mark the rows that meet a condition, whose columns are typed as by `ptree.read_table`."""
    columns = {name: found.rows[condition_key(name)] for name in names_in(where)}
    try:
        columns = typed_for_condition(where, columns, found, date_order)
    except ValueError as error:  # It may advise options that only tables have.
        raise ValueError(str(error).partition(": correct it,")[0]) from None
    return rows_meeting(where, columns)


def _users(found: Columns, kind: type | None) -> pl.Series:
    if "session" not in found.rows:
        return checked_ids(found, "user", kind)
    sessions = found.rows["session"]
    known = found.rows.select(LINE, "user").filter(sessions.is_null())
    if len(known):
        return with_guests(checked_ids(found._replace(rows=known), "user", kind), sessions)
    return with_guests(no_ids(kind or (int if found.is_text else known["user"].dtype)), sessions)


def _refuse_repeated_header(found: Columns) -> None:
    users, items = found.rows["user"], found.rows["item"]
    if found.is_text and found.headings["user"] and users.dtype == items.dtype == pl.String:
        is_header = (users == found.headings["user"]) & (items == found.headings["item"])
        refuse(found.rows, "user", is_header, "the header is repeated")


def checked_ids(found: Columns, role: str, kind: type | None) -> pl.Series:
    """Return a column as ids, with a warning if they were rounded, which may merge some."""
    ids = found.ids(role, kind)
    if ids.dtype.is_integer():
        return ids
    sample = ids.gather_every(1 + len(ids) // _SAMPLED_IDS)
    rounded = sample.filter(sample.str.contains(r"^(\d([.,]\d+)?[Ee]\+\d+|\d{16,}\.0)$"))
    if len(rounded):
        message = f"{ids.name} ids such as {rounded[0]!r} were saved as floats"
        warnings.warn(f"{message}, which may have merged some, and are read as text", stacklevel=4)
    return ids


def _ratings(rows: pl.DataFrame) -> pl.Series:
    given = rows["rating"]
    if given.dtype == pl.Float32:
        given = given.cast(pl.String)  # so that 0.1 does not become 0.10000000149
    if not (given.dtype.is_numeric() or given.dtype in (pl.String, pl.Boolean)):
        raise ValueError(f"ratings must be numbers, not {given.dtype}")
    values = given.cast(pl.Float64, strict=False)
    if values.has_nulls():
        refuse_thousands(rows, ["rating"])
        values = parse_numbers(given)
    is_bad = ~values.is_finite().fill_null(False)
    refuse(rows, "rating", is_bad, "the rating {!r} is not a finite number")
    return values


def _times(rows: pl.DataFrame, date_order: str | None) -> pl.Series:
    refuse(rows, "time", rows["time"].is_null(), "the time is missing")
    times = parse_times(rows["time"], date_order)
    if not (times.dtype.is_numeric() or times.dtype == pl.Datetime):
        raise ValueError(f"times must be numbers or dates, not {times.dtype}")
    refuse(rows, "time", times.is_null(), f"cannot read the time {{!r}}: {TIME_RULE}")
    return times
