"""Read rating files. Polars is imported where it is used, so that start-up stays quick."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING

from ptree.parallel.progress import Progress
from ptree.readers.column_roles import Column, Layout, Options, find_layout, match_columns
from ptree.readers.delimited import TOTAL, Dialect, parse, refuse, typed_ids
from ptree.readers.numbers import parse_numbers, refuse_thousands
from ptree.readers.parquet import read_parquet
from ptree.readers.source import Source, Text, error_context, files_in, is_parquet, name_of, reading
from ptree_cf.data.deduplicate import Duplicates
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.timestamps import RULE, parse_times
from ptree_cf.reading import netflix

if TYPE_CHECKING:
    import polars as pl

IdTypes = Sequence[type | None]

_FILE_NAMES = "ratings.csv", "ratings.dat", "u.data", "mv_*.txt", "combined_data_*.txt", "*.parquet"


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
    with error_context(path):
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

    `path` is delimited text or the Netflix Prize's, which may be gzipped; Parquet; a folder or a
    zip archive of MovieLens, the Netflix Prize or Parquet; or "-" for standard input.

    Each column option is a header name or a position from 1; `rating=False` and `time=False`
    leave that column out. `id_types`, such as `(int, str)`, forces the user and item id types.
    Rows with an empty rating are left out with a warning; any other bad row is a ValueError.
    """

    if id_types is not None and [kind in (int, str) for kind in id_types] != [True, True]:
        raise TypeError(f"id_types must be a pair of int or str, not {id_types!r}")
    options = {"user": user, "item": item, "rating": rating, "time": time}
    types = id_types or (None, None)
    with files_in(path, _FILE_NAMES) as sources:
        if is_parquet(sources[0]):
            return _read_parquet(path, sources, options, types)
        rows, progress = netflix.Rows(), Progress("reading", len(sources))
        for source in sources:
            with reading(source, encoding) as text:
                if len(sources) == 1 and not netflix.is_netflix(text):
                    return _read_delimited(source, text, options, types)
                if not netflix.is_netflix(text):
                    raise ValueError("it does not start with a line MOVIE:")
                rows.read(text)
            progress.advance(1)
    with error_context(path):
        return _from_netflix(rows.as_frame(), options, types)


def _read_delimited(source: Source, text: Text, options: Options, types: IdTypes) -> pl.DataFrame:
    layout = find_layout(text.head, options)
    kinds = {index: "f" if role == "rating" else "i" for role, index in layout.columns.items()}
    if "time" in layout.columns and "-" in layout.first.fields[layout.columns["time"]]:
        kinds[layout.columns["time"]] = "d"
    rows = parse(text, Dialect(layout.separator, layout.width, layout.first, kinds), layout.columns)
    _refuse_summaries(rows, layout)
    # An empty column is what a separator at the end of each row leaves.
    for role in ("time",) if layout.header else ("time", "rating"):
        if role in rows and rows[role].is_null().all():
            rows = rows.drop(role)
    return _convert(source, rows, types)


def _read_parquet(
    path: Source, sources: list[Source], options: Options, types: IdTypes
) -> pl.DataFrame:
    """Its columns keep their types. A "line" is then a row, counted through the files."""
    import polars as pl

    parts: list[pl.DataFrame] = []
    for source in sources:
        if len(frame := read_parquet(source)):
            with error_context(source):
                roles = match_columns(frame.columns, **options)
                parts.append(pl.DataFrame({role: frame[name] for role, name in roles.items()}))
                if parts[-1].columns != parts[0].columns:
                    raise ValueError(
                        f"it has {parts[-1].columns}, but others have {parts[0].columns}"
                    )
    with error_context(path):
        if not parts:
            raise ValueError("there are no rows")
        try:
            rows = pl.concat(parts, how="vertical_relaxed").with_row_index("line", 1)
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"the files' types do not agree: {error}") from None
        rows = rows.with_columns(
            pl.col(pl.Categorical, pl.Enum).cast(pl.String),
            pl.col(pl.Float32, pl.Float64).fill_nan(None),
        )
        for role in "user", "item":
            if not rows[role].dtype.is_integer() and rows[role].dtype != pl.String:
                raise ValueError(f"{role} ids must be integers or strings, not {rows[role].dtype}")
        declared = (int if rows[role].dtype.is_integer() else str for role in ("user", "item"))
        return _convert(
            path, rows, [kind or own for kind, own in zip(types, declared, strict=True)]
        )


def _from_netflix(table: pl.DataFrame, options: Options, types: IdTypes) -> pl.DataFrame:
    import polars as pl

    for role, option in options.items():
        if option not in (None, False):
            raise ValueError(f"this is in the Netflix Prize's format, which takes no {role}=")
    as_text = (role for role, kind in zip(("user", "item"), types, strict=True) if kind is str)
    table = table.with_columns(pl.col(role).cast(pl.String) for role in as_text)
    return table.drop([role for role in ("rating", "time") if options[role] is False], strict=False)


def _refuse_summaries(rows: pl.DataFrame, layout: Layout) -> None:
    """A second header or a row of totals would pass for ids, and turn integer ids into text."""
    import polars as pl

    user, item = rows["user"], rows["item"]
    if layout.header and user.dtype == item.dtype == pl.String:
        names = [layout.header[layout.columns[role]] for role in ("user", "item")]
        refuse(rows, "user", (user == names[0]) & (item == names[1]), "the header is repeated")
    for ids in user, item:
        total = TOTAL.fullmatch(str(ids[-1]))
        if total and ids.cast(pl.Int64, strict=False).null_count() == 1:
            raise ValueError(f"line {rows['line'][-1]} is a row of totals: remove it")


def _convert(source: Source, rows: pl.DataFrame, types: IdTypes) -> pl.DataFrame:
    """Check the fields and give them their types."""
    for role in ("user", "item"):
        refuse(rows, role, rows[role].is_null(), f"the {role} id is missing")
    table = rows
    if "rating" in rows:
        if rows["rating"].has_nulls():
            table = rows.drop_nulls("rating")
        if table.is_empty():
            raise ValueError("every rating is empty: pass rating=False to read a purchase log")
        table = table.with_columns(_ratings(table))
    if "time" in rows:
        table = table.with_columns(_times(table))
    table = table.with_columns(
        typed_ids(table, "user", types[0]), typed_ids(table, "item", types[1])
    )
    for role in "user", "item":
        _warn_of_floats(source, table[role])
    if unrated := len(rows) - len(table):
        line = rows["line"].filter(rows["rating"].is_null())[0]
        message = f"left out {unrated:,} of {len(rows):,} rows with an empty rating"
        warnings.warn(f"{name_of(source)}: {message}, first at line {line}", stacklevel=4)
    return table.drop("line")


def _warn_of_floats(source: Source, ids: pl.Series) -> None:
    """Ids that went through floats match no integer id, and a spreadsheet's may have merged."""
    if not ids.dtype.is_integer():
        sample = ids.gather_every(1 + len(ids) // 10_000)
        is_rounded = sample.str.contains(r"^\d[.,]\d+E\+\d+$")
        if is_rounded.any() or sample.str.contains(r"^\d+\.0$").all():
            example = sample[is_rounded.arg_max() or 0]
            message = (
                f"{ids.name} ids such as {example!r} were saved as floats, and are read as text"
            )
            warnings.warn(f"{name_of(source)}: {message}", stacklevel=5)


def _ratings(rows: pl.DataFrame) -> pl.Series:
    import polars as pl

    text = rows["rating"]  # or numbers already
    if text.dtype == pl.Float32:
        text = text.cast(pl.String)  # so that 0.1 stays 0.1
    if not (text.dtype.is_numeric() or text.dtype in (pl.String, pl.Boolean)):
        raise ValueError(f"ratings must be numbers, not {text.dtype}")
    values = text.cast(pl.Float64, strict=False)
    if values.has_nulls():
        refuse_thousands(rows, ["rating"])
        values = parse_numbers(text)
    bad = ~values.is_finite().fill_null(False)
    refuse(rows, "rating", bad, "the rating {!r} is not a finite number")
    return values


def _times(rows: pl.DataFrame) -> pl.Series:
    advice = " (time=False reads the file without times)"
    refuse(rows, "time", rows["time"].is_null(), "the time is missing" + advice)
    times = parse_times(rows["time"])
    refuse(rows, "time", times.is_null(), f"cannot read the time {{!r}}: {RULE}{advice}")
    return times
