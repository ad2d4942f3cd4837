"""Numbers as people write them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ptree.readers.delimited import refuse

if TYPE_CHECKING:
    import polars as pl

NUMBER = re.compile(r"[-+\u2212]?\d*[.,]?\d+([eE][-+]?\d+)?")


def parse_numbers(text: pl.Series) -> pl.Series:
    """A decimal mark is a point or a comma. What is no number becomes null."""
    import polars as pl

    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    return _bare(text).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _bare(text: pl.Series) -> pl.Series:
    """Without a sign of currency or percent, or marks that can only be those of thousands."""
    text = text.str.replace_all(r"\s?[\p{Sc}%]\s?|[\u00a0\u202f]", "").str.replace("\u2212", "-")
    for group, decimal in (",", "."), (".", ","), (" ", ".,"), ("'", ".,"):
        is_grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+[{decimal}]\d+$")
        if is_grouped.any():
            text = text.str.replace_all(group, "", literal=True).zip_with(
                is_grouped.fill_null(False), text
            )
    return text


def refuse_thousands(rows: pl.DataFrame, keys: Sequence[str]) -> None:
    """In these columns, 1,200 must plainly be a decimal; and beside commas, so must 1.200."""
    if not any(rows[key].str.contains(",", literal=True).any() for key in keys):
        return
    bare = [_bare(rows[key]) for key in keys]
    for name, mark, other in ("comma", ",", "."), ("point", ".", ","):
        grouped = rf"^[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"
        if _marks_decimals(bare, mark) and not _marks_decimals(bare, other):
            continue
        for key, text in zip(keys, bare, strict=True):
            problem = f"the {name} in {{!r}} could mark decimals or thousands: write it "
            advice = "without, or with a point" if mark == "," else "without, or with a comma"
            refuse(rows, key, text.str.contains(grouped), problem + advice)


def _marks_decimals(columns: Sequence[pl.Series], mark: str) -> bool:
    plainly = rf"(^|[^\d])(0|\d{{4,}})?[{mark}]|[{mark}](\d{{1,2}}|\d{{4,}})($|[eE])"
    return any(text.str.contains(plainly).any() for text in columns)
