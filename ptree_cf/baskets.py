"""Read a purchase log that has a basket a line."""

from __future__ import annotations

import re

import numpy as np

from ptree.storage import PathLike
from ptree_cf._layout import MARKS, split_rows
from ptree_cf.ratings import Ratings
from ptree_cf.reading import read_text, typed_ids

_QUOTED = re.compile(r'"[^"]*"')


def read_baskets(
    path: PathLike, *, like: Ratings | None = None, encoding: str = "utf-8"
) -> Ratings:
    """Each line is one customer's items. Customers are numbered from 1, and blank lines skipped.

    The separator is the commonest of tab, semicolon, comma, bar and `::`; with none, spaces.
    """
    import polars as pl

    text = read_text(path, encoding)
    bare = _QUOTED.sub("", text)
    separator = max(MARKS, key=bare.count)
    if separator not in bare or re.fullmatch(r"[\d\s]*", bare):
        separator = " "
    if bare == text:
        lines = enumerate(text.split("\n"), start=1)
        rows = [(at, line.split(None if separator == " " else separator)) for at, line in lines]
    else:
        rows = [(row.line, row.fields) for row in split_rows(text, separator)]
    numbers = np.repeat([at for at, _ in rows], [len(fields) for _, fields in rows])
    fields = pl.Series([field for _, fields in rows for field in fields], dtype=pl.String)
    table = pl.DataFrame({"line": numbers, "item": fields.str.strip_chars()})
    table = table.filter(pl.col("item") != "")
    try:
        items = typed_ids(table, "item", None if like is None else like.id_types[1])
        return Ratings(table["line"].rank("dense"), items)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
