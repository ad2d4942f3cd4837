"""Read a purchase log that has a basket a line."""

from __future__ import annotations

from ptree.readers.baskets import parse_baskets, split_baskets
from ptree.readers.source import reading
from ptree.storage.atomic_write import PathLike
from ptree_cf.data.ratings import Ratings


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
    with reading(path, encoding) as text:
        _, baskets = split_baskets(text.whole(), separator)
        return Ratings(*parse_baskets(baskets, None if like is None else like.id_types[1]))
