"""Read a file that describes items, such as MovieLens's movies.csv."""

from __future__ import annotations

import re

from ptree.readers.column_roles import find_column, find_item_id
from ptree.readers.columns import open_columns
from ptree.readers.delimited import filled
from ptree.readers.lazy import pl
from ptree.readers.sniff import Evidence, Layout, Shape
from ptree.readers.source import files_in
from ptree.readers.values import parse_numbers
from ptree.storage.atomic_write import PathLike
from ptree_cf.data.ratings import Ratings

_FILE_NAMES = "movies.csv", "movies.dat", "u.item", "movie_titles.txt", "movie_titles.csv"
_PUBLISHED_IN_LATIN_1 = r"(u\.item|movie_titles\.\w+|ml-1m/movies\.dat)(\.gz)?$"


def read_items(
    path: PathLike, *, like: Ratings | None = None, encoding: str | None = None
) -> pl.DataFrame:
    r"""Read the titles and other descriptions of items.

    A header must have an item column with a usual name, or `id`. In a file with no header, the id
    is first, then perhaps a year, and then the title.

    Args:
        path: Delimited text or Parquet; or the folder or zip of MovieLens or the Netflix Prize.
        like: Ratings whose type of item id, integer or string, the result must have.
        encoding: The encoding of the text. The default is UTF-8, or Latin-1 for the files of
            MovieLens and Netflix that are published in it.

    Returns:
        A frame of `item`, `title` and the file's other columns, which `SVD(item_features=...)`
            takes.

    Raises:
        ValueError: If there is no item column, or a row lacks its id or has the wrong width.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("movies.csv").write_text("movieId,name,genres\n7,Heat,Action|Crime\n")
        >>> cf.read_items("movies.csv").to_dicts()
        [{'item': 7, 'title': 'Heat', 'genres': 'Action|Crime'}]
    """
    shape = Shape(
        _choose,
        needed=frozenset({"item"}),
        find_roles=_find_roles,
        doubt=Evidence.NAMES,
        is_ragged=True,
        starts_with_id=True,
    )
    with files_in(path, _FILE_NAMES) as (source, *_):
        is_latin = re.search(_PUBLISHED_IN_LATIN_1, str(source).lower())
        with open_columns(source, shape, encoding or ("latin-1" if is_latin else "utf-8")) as found:
            found.refuse_missing("item", "id")
            names = list(found.headings)
            while names[-1] not in [*found.names(), "title"]:  # drop only the empty ones at the end
                names.pop()
            others = [found.rows[name] for name in names if name != "item"]
            ids = found.ids("item", None if like is None else like.id_types[1])
            return pl.DataFrame([ids, *(map(_typed, others) if found.is_text else others)])


def _find_roles(fields: list[str]) -> set[str]:
    """Find the item role in a header. A first title may be "Book", but is not the first field."""
    item, title = _item_and_title(fields)
    is_sure = item and (item == fields[0] or title or item.lower().endswith(("id", "item")))
    return {"item"} if is_sure and not any(map(str.isdecimal, fields)) else set()


def _item_and_title(names: list[str]) -> tuple[str | None, str | None]:
    item = find_item_id(names)
    return item, find_column([name for name in names if name != item], "title")


def _choose(layout: Layout) -> dict[str, int]:
    names, rows = list(layout.columns()), [row.fields for row in layout.sample]
    if layout.header:
        item, title = _item_and_title(names)
    elif layout.width < 2 or all(filled(row) < 2 for row in rows):
        raise ValueError("expected an id and a title on each line")
    elif rows[0][0] and not rows[0][0].isdecimal() and rows[-1][0].isdecimal():
        names, item, title = rows[0], None, None  # a word above numeric ids is an unknown name
    else:
        has_years = layout.width > 2 and all(re.fullmatch(r"\d{4}|NULL|", row[1]) for row in rows)
        item, title = names[0], names[2 if has_years else 1]
    if item is None:
        raise ValueError(f"no item column among {names}: name it 'item'")
    renamed = {"item": "item_", "line": "line_", item: "item", title: "title"}
    return {renamed.get(name, name): index for index, name in enumerate(names)}


def _typed(column: pl.Series) -> pl.Series:
    """Return a column as numbers if it all is. `1,200` is ambiguous, so its column stays text."""
    if column.name == "title":
        return column
    numbers = parse_numbers(column.set(column.str.contains(r",\d{3}$").fill_null(False), None))
    return numbers if numbers.null_count() == column.null_count() else column
