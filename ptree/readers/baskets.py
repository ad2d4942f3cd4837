"""Read baskets from text: either a basket a line, or a basket and an item a line."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from ptree.readers.column_roles import find_basket_and_item
from ptree.readers.columns import parse_columns
from ptree.readers.delimited import split_rows
from ptree.readers.lazy import pl
from ptree.readers.sniff import Evidence, Layout, Shape
from ptree.readers.source import Text
from ptree.readers.values import LINE, typed_ids

Basket = tuple[int, list[str]]  # a line's number and its items

_PAIRS = Shape(
    needed=frozenset({"basket", "item"}),
    find_roles=lambda fields: {"basket", "item"} if find_basket_and_item(fields) else set(),
    header_within=8,
    doubt=Evidence.ONLY_WORDS,
)
# A header in a file of this shape shows that it holds pairs after all.
BASKETS = _PAIRS._replace(doubt=Evidence.NAMES, is_ragged=True)

_HEADING = re.compile(r"(?i)(item|product)[ _]?\d+")
_NOT_DATA = re.compile(r"sep=|#|```")


def parse_baskets(
    text: str, layout: Layout, kind: type | None = None, has_header: bool | None = None
) -> pl.DataFrame:
    """Parse a basket a line into the columns basket, counted from 1, and item, of type `kind`."""
    baskets = _split(text, layout.separator)
    if has_header or has_item_headings(layout):
        baskets = baskets[1:]
    elif len(layout.above) == 1 and layout.sample:
        raise ValueError(f"line {baskets[0][0]} is a header of columns: read this without baskets")
    _refuse_titles(baskets)
    lines = np.repeat([line for line, _ in baskets], [len(items) for _, items in baskets])
    items = pl.Series([item for _, items in baskets for item in items], dtype=pl.String)
    rows = pl.DataFrame({LINE: lines, "item": items})
    return pl.DataFrame({"basket": rows[LINE].rank("dense"), "item": typed_ids(rows, "item", kind)})


def parse_pairs(text: str, separator: str, header: bool | None) -> pl.DataFrame:
    """Parse a basket and an item a line into the columns basket and item."""
    shape = _PAIRS._replace(separator=separator, header=header)
    found = parse_columns(Text(text, iter([text])), shape)
    names = dict(zip(("basket", "item"), basket_and_item(found.names()), strict=True))
    for role, name in names.items():
        found.refuse_missing(name, role)
    return pl.DataFrame({role: found.ids(name) for role, name in names.items()})


def basket_and_item(columns: Sequence[str]) -> Sequence[str]:
    """Return the basket column and the item column of a table of pairs, by name or in order."""
    names = find_basket_and_item(columns) or columns
    if len(names) != 2:
        raise ValueError(f"pairs have two columns, a basket and an item, not {', '.join(names)}")
    return names


def has_item_headings(layout: Layout) -> bool:
    """Tell whether the first line is a spreadsheet's headings: Item 1, Item 2 and so on."""
    rows = [list(filter(None, row.fields)) for row in layout.sample[:2]]
    is_headings = len(rows) == 2 and all(map(_HEADING.fullmatch, rows[0]))
    return is_headings and not _HEADING.fullmatch(rows[1][0])


def _split(text: str, separator: str) -> list[Basket]:
    if separator == " ":
        text = re.sub(r"(?m)[;,|]+$", "", text)  # a spreadsheet pads short rows with these
    if '"' in text:
        rows = [(row.line, row.fields) for row in split_rows(text, separator)]
        for line, fields in rows:
            if "\n" in "".join(fields):
                raise ValueError(f"line {line} opens a quote that it does not close")
    else:  # `str.split` is far quicker, and gives the same where there are no quotes
        by = None if separator == " " else separator
        rows = [(at, line.split(by)) for at, line in enumerate(text.split("\n"), start=1)]
    baskets = [(line, list(filter(None, map(str.strip, fields)))) for line, fields in rows]
    return [basket for basket in baskets if basket[1]]


def _refuse_titles(baskets: list[Basket]) -> None:
    """Refuse a comment, or words above baskets of numbers, which would be mined as items."""
    with_words = [basket for basket in baskets if not "".join(basket[1]).isdecimal()]
    are_numbers = 2 * len(with_words) < len(baskets)
    for line, items in with_words if are_numbers else with_words[:1]:
        is_title = are_numbers and line == baskets[0][0]
        if len(baskets) > 1 and (is_title or _NOT_DATA.match(items[0])):
            raise ValueError(f"line {line} does not look like the baskets: remove it")
