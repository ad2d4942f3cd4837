"""Which form of items a file holds."""

from typing import Any

from ptree import storage
from ptree.files import load
from ptree.mining.items import Form
from ptree.text.baskets import is_pairs_header, parse_baskets, split_baskets
from ptree.text.source import Text, is_parquet, reading
from ptree.text.tables import parse_frame, read_parquet


def read_file(
    path: storage.PathLike, form: Form, separator: str | None = None, encoding: str = "utf-8"
) -> tuple[Any, Form]:
    """A table, and its form. Text has a basket a line, unless a header names a basket and item."""
    if is_parquet(path):
        return read_parquet(path), form
    if storage.is_stored(path):
        return load(path), form
    with reading(path, encoding) as text:
        if form in ("pairs", "columns"):
            return parse_frame(
                text, None if form == "columns" else _has_header(text.head), separator
            ), form
        separator, baskets = split_baskets(whole := text.whole(), separator)
        if form == "auto" and baskets and is_pairs_header(baskets[0][1]):
            return parse_frame(Text(whole, iter([whole])), True, separator), "pairs"
        widths = {len(items) for _, items in baskets}
        if form == "auto" and separator != " " and len(widths) == 1 and len(baskets) > 2:
            raise ValueError(
                f"every line has {widths.pop()} fields, so this may be a table: choose with "
                "form='baskets', 'pairs' (a basket and an item a line) or 'columns'"
            )
        return parse_baskets(baskets), "pairs"


def _has_header(text: str) -> bool:
    first, *rest = (
        items
        for _, items in split_baskets(text[: text.find("\n", 1 << 16) + 1 or None], None)[1][:100]
    )
    return is_pairs_header(first) or any(
        not name.isdecimal() and all(map(str.isdecimal, values))
        for name, *values in zip(first, *rest, strict=False)
        if values
    )
