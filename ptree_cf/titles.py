"""Read a file that describes items, such as MovieLens's movies.csv."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from ptree.storage import PathLike
from ptree_cf._layout import MARKS, Row, find_column, split_rows
from ptree_cf.ratings import Ratings
from ptree_cf.reading import read_text, typed_ids

if TYPE_CHECKING:
    import polars as pl

_SAMPLE_ROWS = 200


def read_items(
    path: PathLike, *, like: Ratings | None = None, encoding: str = "utf-8"
) -> pl.DataFrame:
    """The columns item and title, and the file's others. `SVD(item_features=...)` takes the result.

    Without a header, the id is first and the title second. With `like`, the ids take its type.
    """
    import polars as pl

    text = read_text(path, encoding)
    try:
        names, rows = _table(list(split_rows(text, _separator(text))))
        cells = [(row.line, *(field or None for field in row.fields[: len(names)])) for row in rows]
        table = pl.DataFrame(
            cells, {"line": pl.Int64, **dict.fromkeys(names, pl.String)}, orient="row"
        )
        if table["item"].has_nulls():
            raise ValueError(
                f"line {table.filter(pl.col('item').is_null())[0, 0]}: the id is missing"
            )
        items = typed_ids(table, "item", None if like is None else like.id_types[1])
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    others = (table[name] for name in names if name != "item")
    return pl.DataFrame(
        [items, *(each if each.name == "title" else _typed(each) for each in others)]
    )


def _separator(text: str) -> str:
    """The one that leaves the most rows with a plain first field and the same width."""

    def fit(separator: str) -> int:
        rows = [row.fields for row in islice(split_rows(text, separator), _SAMPLE_ROWS)]
        widths = [len(fields) for fields in rows if len(fields) > 1 and _is_plain(fields[0])]
        return max(map(widths.count, set(widths)), default=0)

    return max(MARKS, key=fit)


def _is_plain(field: str) -> bool:
    return not any(separator in field for separator in MARKS if separator != ",")


def _table(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The columns' names, and the rows below any header."""
    wide = [at for at, row in enumerate(rows) if sum(map(bool, row.fields)) > 1]
    if not wide:
        raise ValueError("expected an id and a title on each line")
    first = rows[wide[0]]
    names = [name or f"column {at}" for at, name in enumerate(first.fields, start=1)]
    item = find_column(names, "item")
    if item is not None and not any(name.isdecimal() for name in names):
        title = find_column([name for name in names if name != item], "title")
        roles = {item: "item", title: "title"}
        names = [
            roles.get(name, f"{name}_" if name in ("item", "line") else name) for name in names
        ]
        rows = rows[wide[0] + 1 :]
    elif rows[-1].fields[0].isdecimal() and not first.fields[0].isdecimal():
        raise ValueError(f"no item column among {first.fields}: name it 'item'")
    else:
        names = ["item", "title", *(f"column {at + 1}" for at in range(2, len(names)))]
        rows = rows[wide[0] :]
    if len(set(names)) < len(names):
        raise ValueError(f"line {first.line} has two columns of one name")
    while names[-1].startswith("column ") and not any(
        any(r.fields[len(names) - 1 :]) for r in rows
    ):
        names.pop()  # what a separator at the end of each row leaves
    for row in rows:
        if len(row.fields) < len(names) or any(row.fields[len(names) :]):
            raise ValueError(f"line {row.line} has {len(row.fields)} field(s), not {len(names)}")
    return names, rows


def _typed(column: pl.Series) -> pl.Series:
    """Numbers, if all of them are."""
    numbers = column.str.replace(",", ".", literal=True).cast(float, strict=False)
    return numbers if numbers.null_count() == column.null_count() else column
