"""Read files of ratings, or event logs, and check their values."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from ptree.parallel.progress import Progress
from ptree.readers.column_roles import ColumnChoice, Options, rating_shape
from ptree.readers.columns import Columns, open_columns, parse_columns
from ptree.readers.lazy import pl
from ptree.readers.source import Source, error_context, files_in, has_types, name_of, reading
from ptree.readers.values import LINE, parse_numbers, refuse, refuse_thousands
from ptree.storage.atomic_write import PathLike
from ptree_cf.data.deduplicate import Duplicates
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.timestamps import TIME_RULE, parse_times
from ptree_cf.reading import netflix

IdTypes = Sequence[type | None]  # of the users and of the items

_FILE_NAMES = "ratings.csv", "ratings.dat", "u.data", "mv_*.txt", "combined_data_*.txt", "*.parquet"
_SAMPLED_IDS = 10_000


def read_ratings(
    path: PathLike,
    *,
    user: ColumnChoice = None,
    item: ColumnChoice = None,
    rating: ColumnChoice = None,
    time: ColumnChoice = None,
    duplicates: Duplicates | None = None,
    like: Ratings | None = None,
    encoding: str = "utf-8",
) -> Ratings:
    r"""Read a file of ratings, or an event log such as a list of purchases.

    The separator and the header are found from the first rows. Columns are found by their usual
    names, or without a header are taken to be user, item, rating and time.

    Args:
        path: Delimited text or the Netflix Prize's, which may be gzipped; Parquet; a folder or a
            zip of MovieLens, the Netflix Prize or Parquet; or "-" for standard input.
        user: The column of user ids: its name, or its position counted from 1.
        item: The column of item ids, likewise.
        rating: The column of ratings, likewise. False reads the file as an event log.
        time: The column of times, likewise. False leaves the times out.
        duplicates: Which rating to keep for a pair that has several: "last", "first" or "mean".
        like: Ratings whose id types, integer or string, the result must have.
        encoding: The encoding of the text.

    Returns:
        The ratings. Rows with an empty rating are left out, with a warning.

    Raises:
        ValueError: If the columns are unclear, or a row is bad. The message gives the line.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("export.txt").write_text("who;what;stars\nann;7;4,5\nbob;7;3\n")
        >>> cf.read_ratings("export.txt", user="who", item="what").to_frame().rows()
        [('ann', 7, 4.5), ('bob', 7, 3.0)]
    """
    id_types = None if like is None else like.id_types
    table = read_table(
        path, user=user, item=item, rating=rating, time=time, id_types=id_types, encoding=encoding
    )
    with error_context(path):
        return Ratings.from_frame(table, duplicates=duplicates)


def read_table(
    path: PathLike,
    *,
    user: ColumnChoice = None,
    item: ColumnChoice = None,
    rating: ColumnChoice = None,
    time: ColumnChoice = None,
    id_types: tuple[type, type] | None = None,
    encoding: str = "utf-8",
) -> pl.DataFrame:
    r"""Read the same rows as `read_ratings` does, in file order and with repeated pairs kept.

    Args:
        path: Any path that `read_ratings` takes.
        user: The column of user ids: its name, or its position counted from 1.
        item: The column of item ids, likewise.
        rating: The column of ratings, likewise. False leaves the ratings out.
        time: The column of times, likewise. False leaves the times out.
        id_types: The types that the user ids and the item ids must have, such as `(int, str)`.
        encoding: The encoding of the text.

    Returns:
        A frame of `user`, `item` and, where the file has them, `rating` and `time`.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("log.txt").write_text("2 7\n1 7\n2 7\n")
        >>> cf.reading.read_table("log.txt", id_types=(int, str)).rows()
        [(2, '7'), (1, '7'), (2, '7')]
    """
    if id_types is not None and [kind in (int, str) for kind in id_types] != [True, True]:
        raise TypeError(f"id_types must be a pair of int or str, not {id_types!r}")
    options = {"user": user, "item": item, "rating": rating, "time": time}
    shape, types = rating_shape(options), id_types or (None, None)
    with files_in(path, _FILE_NAMES) as sources:
        if has_types(sources[0]):
            with open_columns(path, shape, parts=sources) as found:
                return _convert(path, found, types)
        rows, progress = netflix.NetflixRows(), Progress("reading", len(sources))
        for source in sources:
            with reading(source, encoding) as text:
                if netflix.is_netflix(text):
                    rows.read(text)
                elif len(sources) == 1:
                    return _convert(source, parse_columns(text, shape), types)
                else:
                    raise ValueError("it does not start with a line MOVIE:")
            progress.advance(1)
    with error_context(path):
        return _from_netflix(rows.as_frame(), options, types)


def _from_netflix(table: pl.DataFrame, options: Options, types: IdTypes) -> pl.DataFrame:
    for role, option in options.items():
        if option not in (None, False):
            raise ValueError(f"this is in the Netflix Prize's format, which takes no {role}=")
    as_text = [role for role, kind in zip(("user", "item"), types, strict=True) if kind is str]
    table = table.with_columns(table[role].cast(pl.String) for role in as_text)
    return table.drop([role for role in ("rating", "time") if options[role] is False], strict=False)


def _convert(source: Source, found: Columns, types: IdTypes) -> pl.DataFrame:
    """Check the values and give them their types."""
    if found.rows.is_empty():
        raise ValueError("there are no rows")
    users, items = found.rows["user"], found.rows["item"]
    if found.is_text and found.headings["user"] and users.dtype == items.dtype == pl.String:
        is_header = (users == found.headings["user"]) & (items == found.headings["item"])
        refuse(found.rows, "user", is_header, "the header is repeated")
    for role in "user", "item":
        found.refuse_missing(role, f"{role} id")
    # `select` would copy every column, to join its chunks.
    rows = pl.DataFrame([found.rows[name] for name in (LINE, *found.names())])
    if not found.is_text:
        rows = rows.with_columns(
            pl.col(pl.Categorical, pl.Enum).cast(pl.String),
            pl.col(pl.Float32, pl.Float64).fill_nan(None),
        )
    table = rows.drop("time") if "time" in rows and not rows["time"].count() else rows
    if "rating" in rows:
        table = table.drop_nulls("rating") if rows["rating"].has_nulls() else table
        if table.is_empty():
            raise ValueError("every rating is empty: pass rating=False to read an event log")
        table = table.with_columns(_ratings(table))
    if "time" in table:
        table = table.with_columns(_times(table))
    for role, kind in zip(("user", "item"), types, strict=True):
        table = table.with_columns(found._replace(rows=table).ids(role, kind))
        _warn_of_floats(source, table[role])
    if unrated := len(rows) - len(table):
        line = rows[LINE].filter(rows["rating"].is_null())[0]
        message = f"left out {unrated:,} of {len(rows):,} rows with an empty rating"
        warnings.warn(f"{name_of(source)}: {message}, first at line {line}", stacklevel=3)
    return table.drop(LINE)


def _warn_of_floats(source: Source, ids: pl.Series) -> None:
    """Ids saved as floats match no integer id, and rounding may have merged some of them."""
    if ids.dtype.is_integer():
        return
    sample = ids.gather_every(1 + len(ids) // _SAMPLED_IDS)
    is_rounded = sample.str.contains(r"^\d[.,]\d+E\+\d+$")
    if is_rounded.any() or sample.str.contains(r"^\d+\.0$").all():
        example = sample[is_rounded.arg_max() or 0]
        message = f"{ids.name} ids such as {example!r} were saved as floats, and are read as text"
        warnings.warn(f"{name_of(source)}: {message}", stacklevel=4)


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


def _times(rows: pl.DataFrame) -> pl.Series:
    advice = " (time=False reads the file without times)"
    refuse(rows, "time", rows["time"].is_null(), "the time is missing" + advice)
    times = parse_times(rows["time"])
    refuse(rows, "time", times.is_null(), f"cannot read the time {{!r}}: {TIME_RULE}{advice}")
    return times
