"""Read a file that describes items, such as MovieLens's movies.csv."""

from __future__ import annotations

import os
import re
from functools import partial

from ptree.readers.column_roles import ColumnChoice, find_column, find_item_id, find_option
from ptree.readers.columns import open_columns
from ptree.readers.delimited import filled
from ptree.readers.lazy import pl
from ptree.readers.sniff import Evidence, Layout, Shape
from ptree.readers.source import Sources, files_in
from ptree.readers.values import NO_VALUE, parse_numbers
from ptree_cf.data.ratings import Ratings
from ptree_cf.reading.rows import checked_ids

_FILE_NAMES = "movies.csv", "movies.dat", "u.item", "movie_titles.txt", "movie_titles.csv"
_SAMPLE_ROWS = 100
_PUBLISHED_IN_LATIN_1 = r"(u\.item|movie_titles\.\w+|ml-1m/movies\.dat)(\.gz)?$"


def read_items(
    path: Sources,
    *,
    title: ColumnChoice = None,
    like: Ratings | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    r"""Read the titles and other descriptions of items.

    A header must have an item column with a usual name, or `id`. In a file with no header, the id
    is first, then perhaps a year, and then the title.

    Args:
        path: Any path that `ptree.read_table` takes, or the folder or zip of MovieLens or the
            Netflix Prize.
        title: The column of titles, if it has no usual name: its name, or its position from 1.
        like: Ratings whose type of item id, integer or string, the result must have.
        encoding: The encoding of the text. The default is UTF-8, or Latin-1 for the files of
            MovieLens and Netflix that are published in it.
        sheet: The sheet to read, if an Excel workbook has several.

    Returns:
        A frame of `item`, `title` and the file's other columns, which `SVD(item_features=...)`
            takes. An item that has several rows has the commonest of its titles in all of them.

    Raises:
        ValueError: If there is no item column, or a row lacks its id or has the wrong width.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("movies.csv").write_text("movieId,name,genres\n7,Heat,Action|Crime\n")
        >>> cf.read_items("movies.csv").to_dicts()
        [{'item': 7, 'title': 'Heat', 'genres': 'Action|Crime'}]
    """
    shape = Shape(
        partial(_choose, title),
        needed=frozenset({"item"}),
        find_roles=_find_roles,
        doubt=Evidence.NAMES,
        is_ragged=True,
        starts_with_id=True,
    )
    with files_in(path, _FILE_NAMES) as files:
        is_latin = re.search(_PUBLISHED_IN_LATIN_1, os.path.abspath(str(files[0])).lower())
        encoding = encoding or ("latin-1" if is_latin else "utf-8")
        with open_columns(path, shape, encoding, files, sheet) as found:
            found.refuse_missing("item", "id")
            names = list(found.headings)
            while names[-1] not in [*found.names(), "title"]:  # drop only the empty ones at the end
                names.pop()
            others = [found.rows[name] for name in names if name != "item"]
            ids = checked_ids(found, "item", None if like is None else like.id_types[1])
            items = pl.DataFrame([ids, *(map(_typed, others) if found.is_text else others)])
            return _with_commonest_titles(items) if "title" in items else items


def _with_commonest_titles(items: pl.DataFrame) -> pl.DataFrame:
    """In a sales export, a few of a product's rows have a remark in place of its description."""
    items = items.with_columns(items["title"].cast(pl.String))
    if items["item"].n_unique() == len(items):
        return items
    counts = items.drop_nulls("title").group_by("item", "title", maintain_order=True).len()
    best = counts.group_by("item").agg(pl.col("title").get(pl.col("len").arg_max()))
    joined = items.select("item").join(best, "item", "left", maintain_order="left")
    return items.with_columns(joined["title"])


def _find_roles(fields: list[str]) -> set[str]:
    """Find the item role in a header. A first title may be "Book", but is not the first field."""
    item, title = _item_and_title(fields)
    is_sure = item and (item == fields[0] or title or item.lower().endswith(("id", "item")))
    return {"item"} if is_sure and not any(map(str.isdecimal, fields)) else set()


def _item_and_title(names: list[str]) -> tuple[str | None, str | None]:
    item = find_item_id(names)
    return item, find_column([name for name in names if name != item], "title")


def _choose(named_title: ColumnChoice, layout: Layout) -> dict[str, int]:
    names, rows = list(layout.columns()), [row.fields for row in layout.sample]
    if layout.header:
        item, title = _item_and_title(names)
    elif layout.width < 2 or all(filled(row) < 2 for row in rows):
        raise ValueError("expected an id and a title on each line")
    elif rows[0][0] and not rows[0][0].isdecimal() and rows[-1][0].isdecimal():
        names, item, title = rows[0], None, None  # a word above numeric ids is an unknown name
    else:
        has_years = layout.width > 2 and all(
            re.fullmatch(rf"{NO_VALUE}|\d{{4}}|", row[1]) for row in rows
        )
        item, title = names[0], names[2 if has_years else 1]
    if item is None:
        raise ValueError(f"no item column among {names}: name it 'item'")
    if named_title is not None:
        title = names[find_option(names, "title", named_title)]
        if title == item:
            raise ValueError(f"title={named_title!r} names the column of ids")
    renamed = {"item": "item_", "title": "title_", "line": "line_", item: "item", title: "title"}
    return {renamed.get(name, name): index for index, name in enumerate(names)}


def _typed(column: pl.Series) -> pl.Series:
    """Return a column as numbers if it all is, apart from marks of no value such as NULL."""
    # The first rows rule out most columns of text, which are slow to parse.
    if column.name == "title" or _as_numbers(column.head(_SAMPLE_ROWS)) is None:
        return column
    numbers = _as_numbers(column)
    return column if numbers is None or (column.count() and not numbers.count()) else numbers


def _as_numbers(text: pl.Series) -> pl.Series | None:
    """Return None if some value is no number. `1,200` is ambiguous, so it does not count as one."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    known = text.set(text.str.contains(NO_VALUE).fill_null(False), None)
    numbers = parse_numbers(known)
    is_clear = (
        numbers.null_count() == known.null_count() and not known.str.contains(r",\d{3}$").any()
    )
    return numbers if is_clear else None
