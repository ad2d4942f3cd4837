"""Numbers as people write them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ptree.text.rows import refuse

if TYPE_CHECKING:
    import polars as pl

NUMBER = re.compile(r"[-+\u2212]?\d*[.,]?\d+([eE][-+]?\d+)?")


def parse_numbers(text: pl.Series) -> pl.Series:
    """A decimal mark is a point or a comma. What is no number becomes null."""
    import polars as pl

    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    return text.str.replace_many([",", "\u2212"], [".", "-"]).cast(pl.Float64, strict=False)


def refuse_thousands(rows: pl.DataFrame, keys: Sequence[str]) -> None:
    """In these columns, 1,200 must plainly be a decimal; and beside commas, so must 1.200."""
    if not any(rows[key].str.contains(",", literal=True).any() for key in keys):
        return
    for name, mark, other in ("comma", ",", "."), ("point", ".", ","):
        grouped = rf"^[-+\u2212]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"
        if _marks_decimals(rows, keys, mark) and not _marks_decimals(rows, keys, other):
            continue
        for key in keys:
            problem = f"the {name} in {{!r}} could mark decimals or thousands: write it "
            advice = "without, or with a point" if mark == "," else "without, or with a comma"
            refuse(rows, key, rows[key].str.contains(grouped), problem + advice)


def _marks_decimals(rows: pl.DataFrame, keys: Sequence[str], mark: str) -> bool:
    plainly = rf"(^|[^\d])(0|\d{{4,}})?[{mark}]|[{mark}](\d{{1,2}}|\d{{4,}})($|[eE])"
    return any(rows[key].str.contains(plainly).any() for key in keys)
