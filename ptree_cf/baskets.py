"""Read a purchase log that has a basket a line."""

from __future__ import annotations

import re

import numpy as np

from ptree.storage import PathLike
from ptree_cf._layout import MARKS, find_column, split_rows
from ptree_cf.ratings import Ratings
from ptree_cf.reading import read_text, typed_ids

Basket = tuple[int, list[str]]  # a line's number and its fields

_QUOTED = re.compile(r'"[^"\n]*"')
_NUMBERED = re.compile(r"(?i)(item|product)[ _]?\d+")  # a spreadsheet's heading
_NOT_DATA = re.compile(r"sep=|#|```")


def read_baskets(
    path: PathLike,
    *,
    separator: str | None = None,
    like: Ratings | None = None,
    encoding: str = "utf-8",
) -> Ratings:
    """Each line is one customer's items. Customers are numbered from 1, and blank lines skipped.

    By default the separator is whichever of tab, semicolon, comma, bar, `::` and spaces most lines
    have between their items.
    """
    import polars as pl

    text = read_text(path, encoding)
    try:
        baskets = _without_header(_split(text, separator or _find_separator(text)))
        lines = np.repeat([line for line, _ in baskets], [len(items) for _, items in baskets])
        items = pl.Series([item for _, items in baskets for item in items], dtype=pl.String)
        table = pl.DataFrame({"line": lines, "item": items})
        kind = None if like is None else like.id_types[1]
        return Ratings(table["line"].rank("dense"), typed_ids(table, "item", kind))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _find_separator(text: str) -> str:
    if re.fullmatch(r"[\d\s]*", text):
        return " "
    lines = [line.strip(" \t;,|") for line in _QUOTED.sub("x", text).split("\n")]
    uses = {mark: sum(mark in line for line in lines) for mark in MARKS}
    mark = max(uses, key=uses.__getitem__)
    if uses[mark] >= sum(" " in line and mark not in line for line in lines) and uses[mark]:
        return mark
    if uses[mark]:
        line = 1 + next(at for at, line in enumerate(lines) if mark in line)
        raise ValueError(
            f"line {line} has {mark!r}, but most lines have spaces between their items: "
            "correct it, or choose with separator="
        )
    return " "


def _split(text: str, separator: str) -> list[Basket]:
    if separator == " ":
        text = re.sub(r"(?m)[;,|]+$", "", text)  # a spreadsheet's padding
    if '"' in text:
        rows = [(row.line, row.fields) for row in split_rows(text, separator)]
    else:
        by = None if separator == " " else separator
        rows = [(at, line.split(by)) for at, line in enumerate(text.split("\n"), start=1)]
    baskets = [(line, list(filter(None, map(str.strip, fields)))) for line, fields in rows]
    return [basket for basket in baskets if basket[1]]


def _without_header(baskets: list[Basket]) -> list[Basket]:
    """Drops the headings Item 1, Item 2..., and refuses other lines that are not baskets."""
    if len(baskets) < 2:
        return baskets
    first = baskets[0][1]
    if find_column(first, "user") and find_column(first, "item"):
        raise ValueError(f"line {baskets[0][0]} is a header of columns: read this without baskets")
    if all(map(_NUMBERED.fullmatch, first)) and not _NUMBERED.fullmatch(baskets[1][1][0]):
        baskets = baskets[1:]
    wordy = [basket for basket in baskets if not "".join(basket[1]).isdecimal()]
    for line, items in wordy if 2 * len(wordy) < len(baskets) else wordy[:1]:
        is_above = 2 * len(wordy) < len(baskets) and line == baskets[0][0]
        if is_above or _NOT_DATA.match(items[0]):
            raise ValueError(f"line {line} does not look like the baskets: remove it")
    return baskets
