"""Which form of items a file holds."""

from itertools import islice
from typing import Any

from ptree.loading import load
from ptree.mining.transactions import Form, basket_and_item
from ptree.readers.baskets import (
    Basket,
    has_item_headings,
    pair_names,
    parse_baskets,
    split_baskets,
)
from ptree.readers.delimited import refuse, split_rows, typed_ids
from ptree.readers.source import Text, is_parquet, reading
from ptree.readers.tables import parse_fields, read_frame
from ptree.storage import container
from ptree.storage.atomic_write import PathLike

_MOST_TITLES, _SAMPLE_LINES = 8, 200


def read_file(path: PathLike, form: Form, **options: Any) -> tuple[Any, Form]:
    """A table, and its form. Text has a basket a line, unless a header names a basket and item.

    The options are those of `read_table`.
    """
    if container.is_stored(path):
        return load(path), form
    if form == "columns" or is_parquet(path):
        return read_frame(path, **options), form
    header, separator = options.get("header"), options.get("separator")
    with reading(path, options.get("encoding", "utf-8")) as source:
        text = source.whole()
        mark, baskets = split_baskets(text, separator)
        named = [line for line, fields in baskets[:_MOST_TITLES] if pair_names(fields)]
        if named and form != "baskets" and header is not False:
            below_titles = "\n" * (named[0] - 1) + text.split("\n", named[0] - 1)[-1]
            return _parse_pairs(below_titles, True, mark), "pairs"
        if form == "pairs":
            return _parse_pairs(text, header, separator or mark), "pairs"
        if form == "auto" and (header or _may_be_table(text, mark, baskets)):
            raise ValueError(
                "this may be a table: choose with form='baskets', 'pairs' (a basket and an item "
                "a line) or 'columns'"
            )
        return parse_baskets(baskets[1:] if header else baskets), "pairs"


def _may_be_table(text: str, separator: str, baskets: list[Basket]) -> bool:
    """Baskets that a spreadsheet padded have one width too, but the first is seldom the fullest."""
    if separator == " " or len(baskets) < 3 or has_item_headings(baskets):
        return False
    rows = [row.fields for row in islice(split_rows(text, separator), _SAMPLE_LINES)]
    rows = rows[next((at for at, row in enumerate(rows) if any(row[1:])), 0) :]
    fullest = max(sum(map(bool, row)) for row in rows)
    return len(rows) > 2 and len(set(map(len, rows))) == 1 and sum(map(bool, rows[0])) == fullest


def _parse_pairs(text: str, header: bool | None, separator: str) -> Any:
    import polars as pl

    keys, fields = parse_fields(Text(text, iter([text])), header, separator, is_header_usual=False)
    names = basket_and_item(list(keys))
    rows = fields.select("line", basket=keys[names[0]], item=keys[names[1]])
    for role in "basket", "item":
        refuse(rows, role, rows[role].is_null(), f"the {role} is missing")
    return pl.DataFrame([typed_ids(rows, role, None) for role in ("basket", "item")])
