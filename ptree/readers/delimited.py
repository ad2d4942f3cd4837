"""Delimited text as rows of fields."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ptree.parallel.threads import run
from ptree.readers._fast_parse import count_lines, parse_plain
from ptree.readers.source import Text

if TYPE_CHECKING:
    import polars as pl

MARKS = ("::", "\t", ";", ",", "|")  # that separate fields; a tie goes to the earlier
TOTAL = re.compile("(?i)(grand )?totals?:?")

_MOST_CHECKED_FIELDS = 1000  # past which the pattern of a row is too large to compile


class Row(NamedTuple):
    fields: list[str]
    line: int
    start: int  # offset in the text


class Dialect(NamedTuple):
    separator: str
    width: int
    first: Row
    kinds: Mapping[int, str]  # fields that may come back typed, with the kinds of `parse_plain`


def split_rows(text: str, separator: str, start: int = 0, line: int = 1) -> Iterator[Row]:
    """Yield the rows that are not blank. The text ends in a newline.

    The csv module cannot do this: it takes neither `::` nor padding after a closing quote.
    """
    pad = " *+" if separator == "\t" else r"[ \t]*+"
    gap = r"[ \t]+" if separator == " " else pad + re.escape(separator)
    field = re.compile(rf'{pad}(?:"((?:[^"]|"")*+)"|((?:{pad}.)*?))(?:{pad}(\n)|{gap})')
    fields = []
    for match in field.finditer(text, start):
        quoted, plain, newline = match.groups()
        fields.append((plain if quoted is None else quoted.replace('""', '"')).strip())
        if newline:
            lines = text.count("\n", start, match.end())
            if lines > 1:
                _check_quote(text[start : match.end()], separator, len(fields), line)
            if any(fields):
                yield Row(fields, line, start)
            line += lines
            fields, start = [], match.end()


def _check_quote(row: str, separator: str, width: int, line: int) -> None:
    """A field in quotes may have many lines, but not if each would be a row by itself."""
    lines = [each for each in row.split("\n") if each.strip()]
    by = None if separator == " " else separator
    if width > 1 and len(lines) > 1 and all(len(each.split(by)) == width for each in lines):
        raise ValueError(
            f"line {line} opens a quote that would take in the next {len(lines) - 1} row(s): "
            "close it or remove it"
        )


def filled(fields: Sequence[str]) -> int:
    """Count the fields up to the last that is not empty."""
    return max((index + 1 for index, field in enumerate(fields) if field), default=0)


def parse(text: Text, dialect: Dialect, wanted: Mapping[str, int] | None = None) -> pl.DataFrame:
    """`line`, and the fields from the first row on: all by their index, or those `wanted`."""
    import polars as pl

    names = wanted or {str(index): index for index in range(dialect.width)}
    chosen = {name: str(index) for name, index in names.items()}
    blocks = (block.select("line", **chosen) for block in _blocks(text, dialect))
    return pl.concat(blocks, how="vertical_relaxed", rechunk=False)


def _blocks(text: Text, dialect: Dialect) -> Iterator[pl.DataFrame]:
    """Yield the line number and the fields of each row; an empty field is null.

    Each block of text takes the quickest of three parsers that is sure of it.
    """
    import polars as pl

    _, line, start = dialect.first
    blocks = chain([next(text.blocks)[start:]], text.blocks)
    ahead = run(lambda block: (block, _parse_alone(block, dialect)), blocks)
    for block, rows in ahead:
        while block:
            rest = ""
            if rows is None:  # its last row may go on in the next block
                end, both = len(block), block + next(ahead, ("", None))[0]
                rows, end = _parse_irregular(both, dialect, line, end)
                block, rest = both[:end], both[end:]
            else:
                rows.replace_column(0, rows["line"].cast(pl.Int64) + line)
            if rows[:, 1].has_nulls():
                rows = rows.filter(pl.any_horizontal(pl.exclude("line").is_not_null()))
            yield rows
            line, block = line + count_lines(block), rest
            rows = _parse_alone(rest, dialect) if rest else None


def _parse_alone(text: str, dialect: Dialect) -> pl.DataFrame | None:
    """A block that needs no other, and so can have a thread. Its lines count from 0."""
    rows = _parse_plain(text, dialect)
    return _parse_regular(text, dialect) if rows is None else rows


def _parse_plain(text: str, dialect: Dialect) -> pl.DataFrame | None:
    import polars as pl

    kinds = "".join(dialect.kinds.get(index, "-") for index in range(dialect.width))
    is_spaced = dialect.separator == " " and "-" in kinds  # a run of spaces is no empty field
    if not dialect.kinds or is_spaced or len(dialect.separator) > 2:
        return None
    found = parse_plain(text, dialect.separator.encode(), kinds.encode())
    if isinstance(found, int):
        return None
    columns = [pl.Series("line", found[0])]
    for index, values in zip(sorted(dialect.kinds), found[1], strict=True):
        column = pl.Series(str(index), values.view(np.float64) if kinds[index] == "f" else values)
        columns.append(column.cast(pl.Date) if kinds[index] == "d" else column)
    return pl.DataFrame(columns)


def _parse_regular(text: str, dialect: Dialect) -> pl.DataFrame | None:
    """Parse strict CSV with one row a line, or return None.

    Polars pads short rows and leaves stray quotes undefined, so it sees only checked text.
    """
    import polars as pl

    separator = dialect.separator
    if separator in ("::", " "):
        if '"' in text or "\x1f" in text:
            return None
        if separator == " ":
            text = pl.Series([text]).str.replace_all(r"[ \t]+", " ")[0]
            text = text.replace(" \n", "\n").replace("\n ", "\n").removeprefix(" ")
        text, separator = text.replace(separator, "\x1f"), "\x1f"
    mark = f"\\x{{{ord(separator[0]):x}}}"
    row = mark.join([rf'(?:"(?:[^"\n]|"")*"|[^"\n{mark}]*)'] * dialect.width)
    is_simple = len(separator.encode()) == 1 and dialect.width <= _MOST_CHECKED_FIELDS
    if not is_simple or not pl.Series([text]).str.contains(rf"\A(?:(?:{row})?\n)*\z")[0]:
        return None
    schema = {str(index): pl.String() for index in range(dialect.width)}
    source = f"{separator.join(schema)}\n{text}".encode()
    rows = pl.read_csv(source, separator=separator, schema=schema)
    if not text.isascii() or any(each in text for each in ' \t"' if each != separator):
        rows = rows.with_columns(pl.all().str.strip_chars().replace("", None))
    return rows.with_row_index("line")


def _parse_irregular(text: str, dialect: Dialect, line: int, end: int) -> tuple[pl.DataFrame, int]:
    """Parse the rows that begin before `end`; also return where the next one begins."""
    import polars as pl

    rows, stop = [], len(text)
    for row in split_rows(text, dialect.separator, 0, line):
        if row.start >= end:
            stop = row.start
            break
        if len(row.fields) != dialect.width:
            raise ValueError(f"line {row.line} has {len(row.fields)} field(s), not {dialect.width}")
        rows.append((row.line, *(field or None for field in row.fields)))
    fields = {str(index): pl.String() for index in range(dialect.width)}
    return pl.DataFrame(rows, {"line": pl.get_index_type(), **fields}, orient="row"), stop


def refuse(rows: pl.DataFrame, role: str, bad: pl.Series, problem: str) -> None:
    """Raise for the first bad row. `{!r}` in the problem stands for its value."""
    if bad.any():
        row = rows.filter(bad).row(0, named=True)
        raise ValueError(f"line {row['line']}: {problem.format(row[role])}")


def typed_ids(rows: pl.DataFrame, role: str, kind: type | None) -> pl.Series:
    """Integers if `kind` says so, or without it, if every id reads back unchanged."""
    import polars as pl

    if kind is str:
        return rows[role].cast(pl.String)
    first = rows[role].head(1).drop_nulls().cast(pl.Int64, strict=False)
    if rows[role].dtype.is_integer() or (kind is None and first.has_nulls()):
        return rows[role]
    number = pl.col(role).cast(pl.Int64, strict=False)
    changed = number.cast(pl.String).ne_missing(pl.col(role))
    numbers, bad = rows.lazy().select(number, bad=changed).collect(engine="streaming")
    if kind is int:
        refuse(rows, role, bad, f"the {role} ids must be plain integers, but {{!r}} is not")
    return rows[role] if bad.any() else numbers
