"""The `--titles` option, which shows each item's title beside its id."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import ptree_cf as cf
from ptree import terminal
from ptree_cf.cli import inputs

if TYPE_CHECKING:
    import polars as pl

_TITLE_COLUMNS = {"item": "title", "neighbor": "neighbor_title"}
_TITLE_OPTION = "ptree_cf.title"  # where the context keeps --title, which only this module needs

title_flags = terminal.together(
    inputs.file_flags(
        "titles",
        "titles_path",
        terminal.FILE_OR_FOLDER,
        "A file of item ids and titles, to show the titles beside the ids.",
    ),
    click.option(
        "--title",
        metavar="COLUMN",
        expose_value=False,
        callback=lambda context, _, column: context.meta.update({_TITLE_OPTION: column}),
        help="The column of titles in that file: a name, or a position from 1.",
    ),
    terminal.encoding_flag,
)


def read_titles(path: str | None, encoding: str, ratings: cf.Ratings) -> dict[Any, str]:
    """Map item ids, typed like those of `ratings`, to their titles. No path gives no titles."""
    column = click.get_current_context().meta[_TITLE_OPTION]
    if path is None:
        if column is not None:
            raise click.UsageError("--title names a column of the --titles file, and there is none")
        return {}
    given = inputs.given_encoding({"encoding": encoding})
    with inputs.sheet_of("titles") as sheet:
        items = cf.read_items(path, title=column, like=ratings, encoding=given, sheet=sheet)
    if "title" not in items:
        raise ValueError(f"{path} has no title column among {items.columns}: name it with title=")
    titles = dict(items.select("item", "title").drop_nulls().unique("item").rows())
    if not any(item in titles for item in ratings.items.tolist()):
        raise ValueError(f"{path} has a title for none of the model's items")
    return titles


def with_titles(table: pl.DataFrame, titles: dict[Any, str]) -> pl.DataFrame:
    """Insert a column of titles after each column of item ids, if there are any titles."""
    import polars as pl

    for id_column, title_column in _TITLE_COLUMNS.items():
        if titles and id_column in table:
            column = table[id_column].replace_strict(titles, default=None, return_dtype=pl.String)
            table.insert_column(table.columns.index(id_column) + 1, column.alias(title_column))
    return table
