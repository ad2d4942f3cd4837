"""Read rating files. Polars is imported where it is used, so that start-up stays quick."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ptree_cf._cells import Duplicates
from ptree_cf._layout import Column, Layout, find_layout, split_rows
from ptree_cf._times import RULE, parse_times
from ptree_cf.ratings import Ratings

if TYPE_CHECKING:
    import polars as pl

_BLOCK = 1 << 22  # characters parsed at a time; an irregular row slows only its own block
_INTEGER = "(?:0|[1-9][0-9]{0,17})"
_DECIMAL = r"-?[0-9]{1,18}(?:\.[0-9]+)?"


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
    import polars as pl

    if id_types is not None and [kind in (int, str) for kind in id_types] != [True, True]:
        raise TypeError(f"id_types must be a pair of int or str, not {id_types!r}")
    text = read_text(path, encoding)
    try:
        layout = find_layout(text, {"user": user, "item": item, "rating": rating, "time": time})
        rows = pl.concat(_blocks(text, layout), how="vertical_relaxed", rechunk=False)
        del text
        table = _convert(rows, layout, id_types or (None, None))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if unrated := len(rows) - len(table):
        line = rows["line"].filter(rows["rating"].is_null())[0]
        message = f"left out {unrated:,} of {len(rows):,} rows with an empty rating"
        warnings.warn(f"{path}: {message}, first at line {line}", stacklevel=2)
    return table


def read_text(path: str | PathLike[str], encoding: str) -> str:
    """A file's text, with no byte-order mark and a newline at the end."""
    try:
        text = Path(path).read_text(encoding=encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise ValueError(
            f"{path}: not {encoding.upper()} text ({getattr(error, 'reason', error)}); "
            "uncompress it, or name its encoding, as in encoding='latin-1'"
        ) from None
    except LookupError:
        raise ValueError(f"there is no text encoding {encoding!r}") from None
    return text if text.endswith("\n") else text + "\n"


def _blocks(text: str, layout: Layout) -> Iterator[pl.DataFrame]:
    """Yield the line number and the wanted fields of each row; an empty field is null."""
    import polars as pl

    _, line, start = layout.first
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        block = _parse_regular(text[start:end], layout, line)
        if block is None:
            block, end = _parse_irregular(text, layout, line, start, end)
            line += text.count("\n", start, end)
        else:
            line += len(block)
        if block[:, 1].has_nulls():
            block = block.filter(pl.any_horizontal(pl.exclude("line").is_not_null()))
        yield block.select("line", **{role: str(i) for role, i in layout.columns.items()})
        start = end


def _parse_regular(text: str, layout: Layout, line: int) -> pl.DataFrame | None:
    """Parse strict CSV with one row a line, or return None.

    Polars pads short rows and leaves stray quotes undefined, so it sees only checked text.
    """
    import polars as pl

    separator = layout.separator
    if separator in ("::", " "):
        if '"' in text or "\x1f" in text:
            return None
        if separator == " ":
            text = pl.Series([text]).str.replace_all(r"[ \t]+", " ")[0]
            text = text.replace(" \n", "\n").replace("\n ", "\n").removeprefix(" ")
        text, separator = text.replace(separator, "\x1f"), "\x1f"
    schema: dict[str, pl.DataType] = {str(index): pl.String() for index in range(layout.width)}
    fields = [rf'(?:"(?:[^"\n]|"")*"|[^"\n{separator}]*)'] * layout.width
    numbers, types = fields.copy(), schema.copy()
    for role, index in layout.columns.items():
        pattern, kind = (_DECIMAL, pl.Float64()) if role == "rating" else (_INTEGER, pl.Int64())
        if re.fullmatch(pattern, layout.first.fields[index]):
            numbers[index], types[str(index)] = pattern, kind
    # Numbers that print back unchanged are parsed at once, which saves making strings of them.
    for patterns, dtypes in (numbers, types), (fields, schema):
        row = f"[{separator}]".join(patterns)
        if pl.Series([text]).str.contains(rf"\A(?:(?:{row})?\n)*\z")[0]:
            source = f"{separator.join(dtypes)}\n{text}".encode()
            block = pl.read_csv(source, separator=separator, schema=dtypes)
            if not text.isascii() or any(each in text for each in ' \t"' if each != separator):
                block = block.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
            return block.with_row_index("line", line)
    return None


def _parse_irregular(
    text: str, layout: Layout, line: int, start: int, end: int
) -> tuple[pl.DataFrame, int]:
    """Parse the rows that begin before `end`; also return where the next one begins."""
    import polars as pl

    rows, stop = [], len(text)
    for row in split_rows(text, layout.separator, start, line):
        if row.start >= end:
            stop = row.start
            break
        if len(row.fields) != layout.width:
            raise ValueError(f"line {row.line} has {len(row.fields)} field(s), not {layout.width}")
        rows.append((row.line, *(field or None for field in row.fields)))
    fields = {str(index): pl.String() for index in range(layout.width)}
    return pl.DataFrame(rows, {"line": pl.get_index_type(), **fields}, orient="row"), stop


def _convert(
    rows: pl.DataFrame, layout: Layout, id_types: tuple[type | None, type | None]
) -> pl.DataFrame:
    """Check the fields and give them their types."""
    import polars as pl

    for role in ("user", "item"):
        _refuse(rows, role, rows[role].is_null(), f"the {role} id is missing")
    # A second header or a row of totals would pass for ids, and turn integer ids into text.
    user, item = rows["user"], rows["item"]
    if layout.header and user.dtype == item.dtype == pl.String:
        names = [layout.header[layout.columns[role]] for role in ("user", "item")]
        _refuse(rows, "user", (user == names[0]) & (item == names[1]), "the header is repeated")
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


def _refuse(rows: pl.DataFrame, role: str, bad: pl.Series, problem: str) -> None:
    """Raise for the first bad row. `{!r}` in the problem stands for its value."""
    if bad.any():
        row = rows.filter(bad).row(0, named=True)
        raise ValueError(f"line {row['line']}: {problem.format(row[role])}")


def typed_ids(rows: pl.DataFrame, role: str, kind: type | None) -> pl.Series:
    """Integers if `kind` says so, or without it, if every id reads back unchanged."""
    import polars as pl

    if kind is str:
        return rows[role].cast(pl.String)
    if rows[role].dtype == pl.Int64:
        return rows[role]
    number = pl.col(role).cast(pl.Int64, strict=False)
    changed = number.cast(pl.String).ne_missing(pl.col(role))
    numbers, bad = rows.lazy().select(number, bad=changed).collect(engine="streaming")
    if kind is int:
        _refuse(rows, role, bad, f"the {role} ids must be plain integers, but {{!r}} is not")
    return rows[role] if bad.any() else numbers


def _ratings(rows: pl.DataFrame) -> pl.Series:
    import polars as pl

    text = rows["rating"]  # or numbers already, which pass straight through
    values = text.cast(pl.Float64, strict=False)
    if values.has_nulls():
        unclear = text.str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$")
        problem = "the comma in the rating {!r} could mark decimals or thousands: use a point"
        _refuse(rows, "rating", unclear, problem)
        values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    bad = ~values.is_finite().fill_null(False)
    _refuse(rows, "rating", bad, "the rating {!r} is not a finite number")
    return values


def _times(rows: pl.DataFrame) -> pl.Series:
    advice = " (time=False reads the file without times)"
    _refuse(rows, "time", rows["time"].is_null(), "the time is missing" + advice)
    times = parse_times(rows["time"])
    _refuse(rows, "time", times.is_null(), f"cannot read the time {{!r}}: {RULE}{advice}")
    return times
