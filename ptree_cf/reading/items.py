"""Read a file that describes items, such as MovieLens's movies.csv."""

from __future__ import annotations

import re
from itertools import islice
from typing import TYPE_CHECKING

from ptree.readers.column_roles import find_column
from ptree.readers.delimited import MARKS, Row, refuse, split_rows, typed_ids
from ptree.readers.numbers import parse_numbers
from ptree.readers.source import files_in, reading
from ptree.storage.atomic_write import PathLike
from ptree_cf.data.ratings import Ratings

if TYPE_CHECKING:
    import polars as pl

_SAMPLE_ROWS = 200
_FILE_NAMES = "movies.csv", "movies.dat", "u.item", "movie_titles.txt", "movie_titles.csv"
_LATIN_1 = r"(u\.item|movie_titles\.\w+|ml-1m/movies\.dat)(\.gz)?$"  # as they are published


def read_items(
    path: PathLike, *, like: Ratings | None = None, encoding: str | None = None
) -> pl.DataFrame:
    """The columns item and title, and the file's others. `SVD(item_features=...)` takes the result.

    `path` may be the folder or the archive of MovieLens or the Netflix Prize. Without a header,
    the id is first, then perhaps a year, then the title. With `like`, the ids take its type.
    """
    with files_in(path, _FILE_NAMES) as (source, *_):
        is_latin = re.search(_LATIN_1, str(source).lower())
        with reading(source, encoding or ("latin-1" if is_latin else "utf-8")) as text:
            return _parse(text.whole(), None if like is None else like.id_types[1])


def _parse(text: str, id_type: type | None) -> pl.DataFrame:
    import polars as pl

    names, rows = _table(text, _separator(text))
    cells = [(row.line, *(field or None for field in row.fields[: len(names)])) for row in rows]
    table = pl.DataFrame(cells, {"line": pl.Int64, **dict.fromkeys(names, pl.String)}, orient="row")
    refuse(table, "item", table["item"].is_null(), "the id is missing")
    others = (table[name] for name in names if name != "item")
    typed = (each if each.name == "title" else _typed(each) for each in others)
    return pl.DataFrame([typed_ids(table, "item", id_type), *typed])


def _separator(text: str) -> str:
    """The one that leaves the most rows with an id that has no other in it."""

    def fit(separator: str) -> int:
        rows = [row.fields for row in islice(split_rows(text, separator), _SAMPLE_ROWS)]
        return sum(len(fields) > 1 and not any(m in fields[0] for m in MARKS) for fields in rows)

    return max(MARKS, key=fit)


def _table(text: str, separator: str) -> tuple[list[str], list[Row]]:
    """The columns' names, and the rows below any header."""
    rows = list(split_rows(text, separator))
    top = next((at for at, row in enumerate(rows) if sum(map(bool, row.fields)) > 1), None)
    if top is None:
        raise ValueError("expected an id and a title on each line")
    names = _header(rows[top])
    if names is not None:
        rows = rows[top + 1 :]
    elif rows[-1].fields[0].isdecimal() and not rows[top].fields[0].isdecimal():
        raise ValueError(f"no item column among {rows[top].fields}: name it 'item'")
    else:
        rows = [r for at, r in enumerate(rows) if at >= top or re.fullmatch(r"\d*", r.fields[0])]
        names = _by_position(rows)
        if names[-1] == "title":  # whose commas may have no quotes, as in Netflix's file
            rows = [_with_rest_of_line(row, len(names), text, separator) for row in rows]
    while names[-1].startswith("column ") and not any(
        any(r.fields[len(names) - 1 :]) for r in rows
    ):
        names.pop()  # what a separator at the end of each row leaves
    for row in rows:
        if len(row.fields) < len(names) or any(row.fields[len(names) :]):
            raise ValueError(f"line {row.line} has {len(row.fields)} field(s), not {len(names)}")
    return names, rows


def _header(row: Row) -> list[str] | None:
    names = [name or f"column {at}" for at, name in enumerate(row.fields, start=1)]
    item = find_column(names, "item")
    title = find_column([name for name in names if name != item], "title")
    # A first title may well be "Book", but then it is not the first field.
    is_sure = item == names[0] or title is not None or str(item).lower().endswith(("id", "item"))
    if item is None or not is_sure or any(name.isdecimal() for name in names):
        return None
    if len(set(names)) < len(names):
        raise ValueError(f"line {row.line} has two columns of one name")
    roles = {"item": "item_", "line": "line_", item: "item", title: "title"}
    return [roles.get(name, name) for name in names]


def _by_position(rows: list[Row]) -> list[str]:
    """The id is first. The title is next, or after the year if that is."""
    names = ["item", *(f"column {at + 1}" for at in range(1, min(len(r.fields) for r in rows)))]
    has_years = len(names) > 2 and all(re.fullmatch(r"\d{4}|NULL|", r.fields[1]) for r in rows)
    return [*names[: 1 + has_years], "title", *names[2 + has_years :]]


def _with_rest_of_line(row: Row, width: int, text: str, separator: str) -> Row:
    if not any(row.fields[width:]):
        return row
    line = text[row.start : text.index("\n", row.start)]
    return row._replace(
        fields=[*row.fields[: width - 1], line.split(separator, width - 1)[-1].strip()]
    )


def _typed(column: pl.Series) -> pl.Series:
    """Numbers, if all of them are. A comma before three digits could be either kind."""
    numbers = parse_numbers(column.set(column.str.contains(r",\d{3}$").fill_null(False), None))
    return numbers if numbers.null_count() == column.null_count() else column
