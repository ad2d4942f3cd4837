"""Turn fields into ids and numbers, as people write them, and refuse a bad value by its line."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np

from ptree._util._distinct import Distinct
from ptree.readers.lazy import pl

LINE = "__line__"  # the column of line numbers, named so as not to clash with a file's own
NUMBER = re.compile(r"[-+\u2212]?\d*[.,]?\d+([eE][-+]?\d+)?")
NO_VALUE = r"(?i)^(n/?a|<na>|\\N|nan|null|none|#n/a|#[a-z/0]+[!?]|[?.\u2013\u2014]|--?)$"
# 7, 7.0 and 7,00, or NumPy's 7.000000000000000000e+00; but not 007, or 7,000, which may be 7000.
_WHOLE = r"^-?((0|[1-9]\d*)([.,](00?|0{4,}))?|[1-9]\d{3,}[.,]000|\d\.\d{16,}e\+\d\d)$"
TOTAL = re.compile("(?i)(grand )?totals?:?")
_SAMPLED_ROWS = 1000
_FEWEST_REPEATS = 4  # of the average value, for it to pay to convert each distinct one only once

Spread = Callable[["pl.Series"], "pl.Series"]


def distinct_texts(text: pl.Series) -> tuple[pl.Series, Spread]:
    """Return a column's distinct strings, and a function that spreads their results over its rows.

    The strings are in order of first appearance, with any null last. If few of them repeat, they
    are the column itself.
    """
    distinct, codes = Distinct(), np.empty(len(text), np.int32)
    most = len(text) // _FEWEST_REPEATS
    if len(text) <= _SAMPLED_ROWS or not distinct.code_texts(text, codes, most):
        return text, lambda results: results
    values: list[str | None] = [*distinct.texts(np.arange(len(distinct), dtype=np.int32))]
    if text.has_nulls():
        codes[codes < 0] = len(values)
        values.append(None)
    rows = pl.Series(codes.view(np.uint32))
    return pl.Series(text.name, values, pl.String), lambda results: results.gather(rows)


def refuse(rows: pl.DataFrame, name: str, is_bad: pl.Series, problem: str) -> None:
    """Raise ValueError for the first bad row. `{!r}` in `problem` stands for the row's value."""
    if is_bad.any():
        row = rows.filter(is_bad).row(0, named=True)
        raise ValueError(f"line {row[LINE]}: {problem.replace('{!r}', repr(row[name]), 1)}")


def typed_ids(rows: pl.DataFrame, name: str, kind: type | None) -> pl.Series:
    """Return a column as `kind`, int or str. By default, it is int if that changes no id's text."""
    ids = rows[name]
    if kind is str:
        return ids.cast(pl.String)
    if ids.dtype.is_integer():
        return ids
    for text in ids.head(_SAMPLED_ROWS), ids:  # the first few rule out most text quickly
        numbers = text.cast(pl.Int64, strict=False)
        if (is_changed := numbers.cast(pl.String).ne_missing(text)).any():
            if kind is int:
                problem = f"the {name} ids must be plain integers, but {{!r}} is not"
                refuse(rows.head(len(text)), name, is_changed, problem)
            return ids
    return numbers


def whole_numbers(rows: pl.DataFrame, name: str) -> pl.Series:
    """Return ids that were saved as floats, such as 17850.0, as integers; or else as they are.

    pandas makes floats of any column of integers that has a gap. Very large floats stand for more
    than one integer, so they are refused, or stay text.
    """
    ids = rows[name]
    limit = 2**24 if ids.dtype == pl.Float32 else 2**53
    if ids.dtype.is_float():
        if (ids != ids.floor()).any():
            return ids
        problem = f"the {name} id {{!r}} is too large for a float to tell it from the next"
        refuse(rows, name, ids.abs() >= limit, f"{problem}: save the ids as integers or strings")
        return ids.cast(pl.Int64)
    if not ids.head(100).str.contains(_WHOLE).all():
        return ids
    text, spread = distinct_texts(ids)
    if not text.str.contains("[.,]").any() or not text.str.contains(_WHOLE).all():
        return ids
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64)
    is_exact = ((numbers.abs() < limit) & (numbers == numbers.floor())).all()
    return spread(numbers.cast(pl.Int64)) if is_exact else ids


def parse_numbers(text: pl.Series) -> pl.Series:
    """Parse numbers whose decimal mark is a point or a comma. Anything else becomes null."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    text, spread = distinct_texts(text)
    return spread(_bare(text).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False))


def refuse_thousands(rows: pl.DataFrame, names: Sequence[str]) -> None:
    """Refuse `1,200` in these columns, unless other values show that commas mark decimals.

    Where the columns have commas at all, `1.200` is as doubtful, and gets the same test.
    """
    if not any(rows[name].str.contains(",", literal=True).any() for name in names):
        return
    bare = [_bare(rows[name]) for name in names]
    for word, mark, other_word, other in ("comma", ",", "point", "."), ("point", ".", "comma", ","):
        if _marks_decimals(bare, mark) and not _marks_decimals(bare, other):
            continue
        grouped = rf"^[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"
        problem = f"the {word} in {{!r}} could mark decimals or thousands"
        advice = f"write it without, or with a {other_word}"
        for name, text in zip(names, bare, strict=True):
            refuse(rows, name, text.str.contains(grouped), f"{problem}: {advice}")


def _bare(text: pl.Series) -> pl.Series:
    """Remove signs of currency and percent, and the marks that can only separate thousands."""
    text = text.str.replace_all(r"\s?[\p{Sc}%]\s?|[\u00a0\u202f]", "").str.replace("\u2212", "-")
    if not text.str.contains(r"\d[,. ']\d{3}[.,]").any():
        return text
    for group, decimal in (",", "."), (".", ","), (" ", ".,"), ("'", ".,"):
        is_grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+[{decimal}]\d+$")
        if is_grouped.any():
            ungrouped = text.str.replace_all(group, "", literal=True)
            text = ungrouped.zip_with(is_grouped.fill_null(False), text)
    return text


def _marks_decimals(columns: Sequence[pl.Series], mark: str) -> bool:
    """Tell whether some value has the mark where it cannot be separating thousands."""
    plainly = rf"(^|[^\d])(0|\d{{4,}})?[{mark}]|[{mark}](\d{{1,2}}|\d{{4,}})($|[eE])"
    return any(text.str.contains(plainly).any() for text in columns)
