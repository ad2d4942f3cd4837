"""Text with a basket a line."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from ptree.readers.delimited import MARKS, split_rows, typed_ids

if TYPE_CHECKING:
    import polars as pl

Basket = tuple[int, list[str]]  # a line's number and its fields

_QUOTED = re.compile(r'"[^"\n]*"')
_NUMBERED = re.compile(r"(?i)(item|product)[ _]?\d+")  # a spreadsheet's heading
_NOT_DATA = re.compile(r"sep=|#|```")
# The likeliest come first: an order is a better basket than its customer.
_BASKETS = (
    "basket|transaction|order|invoice|receipt|cart|session|t(?=id)",
    "user|customer|member",
    "(?=id$)",
)
_ITEMS = ("item|product|article|sku|stock|movie|book",)
_OF = "(id|no|number|name|code|description)?"


def split_baskets(text: str, separator: str | None) -> tuple[str, list[Basket]]:
    """By default, the separator is whichever of the marks and spaces most lines have."""
    separator = separator or _find_separator(text)
    return separator, _split(text, separator)


def parse_baskets(baskets: list[Basket], kind: type | None = None) -> pl.DataFrame:
    """A row for each purchase: its basket, counted from 1, and its item."""
    import polars as pl

    baskets = _without_header(baskets)
    lines = np.repeat([line for line, _ in baskets], [len(items) for _, items in baskets])
    items = pl.Series([item for _, items in baskets for item in items], dtype=pl.String)
    table = pl.DataFrame({"line": lines, "item": items})
    return pl.DataFrame(
        {"basket": table["line"].rank("dense"), "item": typed_ids(table, "item", kind)}
    )


def pair_names(names: list[str]) -> list[str]:
    """The names of a basket's column and an item's, if a header has both; else none."""
    keys = {re.sub(r"[\W_]", "", name.casefold()): name for name in names}
    baskets, items = (
        [keys[key] for word in words for key in keys if key and re.fullmatch(f"({word}){_OF}", key)]
        for words in (_BASKETS, _ITEMS)
    )
    return [baskets[0], items[0]] if baskets and items else []


def has_item_headings(baskets: list[Basket]) -> bool:
    """Whether the first line is a spreadsheet's Item 1, Item 2..."""
    return all(map(_NUMBERED.fullmatch, baskets[0][1])) and not _NUMBERED.fullmatch(
        baskets[1][1][0]
    )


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
        for line in (line for line, items in rows if "\n" in "".join(items)):
            raise ValueError(f"line {line} opens a quote that it does not close")
    else:
        by = None if separator == " " else separator
        rows = [(at, line.split(by)) for at, line in enumerate(text.split("\n"), start=1)]
    baskets = [(line, list(filter(None, map(str.strip, fields)))) for line, fields in rows]
    return [basket for basket in baskets if basket[1]]


def _without_header(baskets: list[Basket]) -> list[Basket]:
    """Drops the headings Item 1, Item 2..., and refuses other lines that are not baskets."""
    if len(baskets) < 2:
        return baskets
    if pair_names(baskets[0][1]):
        raise ValueError(f"line {baskets[0][0]} is a header of columns: read this without baskets")
    if has_item_headings(baskets):
        baskets = baskets[1:]
    wordy = [basket for basket in baskets if not "".join(basket[1]).isdecimal()]
    for line, items in wordy if 2 * len(wordy) < len(baskets) else wordy[:1]:
        is_above = 2 * len(wordy) < len(baskets) and line == baskets[0][0]
        if is_above or _NOT_DATA.match(items[0]):
            raise ValueError(f"line {line} does not look like the baskets: remove it")
    return baskets
