"""Split delimited text into fields, once its separator and its first row of data are known.

Each block of text goes to the quickest of three parsers that can be sure of it: a native one for
plain numbers and dates, another for strict CSV, and a regular expression for everything else.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.threads import run
from ptree.readers._fast_parse import count_lines, parse_plain
from ptree.readers._fields import Fields, split_table
from ptree.readers.lazy import pl
from ptree.readers.source import Text
from ptree.readers.values import LINE

# Some programs write a quote inside quotes as \". Only such a field has escapes.
_ESCAPED = r'(?:[^"\\]|\\[^"])*+\\"(?:[^"\\]|\\[\s\S])*+'
_BLANKS = re.compile(r"[ \t]+")


class Row(NamedTuple):
    """The fields of a row, without their quotes and padding."""

    fields: list[str]
    line: int
    start: int  # the row's offset in the text


class Dialect(NamedTuple):
    """All that the parsers need to know about a file."""

    separator: str
    width: int
    first: Row  # of the data
    kinds: Mapping[int, str]  # the fields to try as numbers or dates, as for `parse_plain`
    is_ragged: bool  # whether a row may have spare fields at its end, if they are empty
    ends_in_text: bool  # whether the last field runs to the end of the line


def split_rows(text: str, separator: str, line: int = 1) -> Iterator[Row]:
    """Yield the rows that are not blank, from text that starts at `line` and ends in a newline.

    The csv module cannot do this: it takes neither `::` nor padding after a closing quote.
    """
    start = 0
    while (end := text.find("\n", start) + 1) > 0:
        row = text[start : end - 1]
        if '"' in row or (len(separator) > 1 and separator != "::"):
            fields, end = _split_quoted(text, start, separator)
        elif separator == " ":
            fields = [field.strip() for field in _BLANKS.split(row.strip(" \t"))]
        else:
            fields = list(map(str.strip, row.split(separator)))
        lines = text.count("\n", start, end)
        if lines > 1 and fields:
            _check_quote(text[start:end], separator, fields, line)
        if any(fields):
            yield Row(fields, line, start)
        line, start = line + lines, end


def _split_quoted(text: str, start: int, separator: str) -> tuple[list[str], int]:
    """Return the fields of the row at `start`, or none if it is unfinished, and where it ends."""
    fields = []
    for match in _field_pattern(separator).finditer(text, start):
        escaped, quoted, value, newline = match.groups()
        if value is None:
            value = re.sub(r"(?s)\\(.)", r"\1", escaped) if escaped else quoted.replace('""', '"')
        fields.append(value.strip())
        if newline:
            return fields, match.end()
    return [], len(text)


@lru_cache
def _field_pattern(separator: str) -> re.Pattern[str]:
    pad = " *+" if separator == "\t" else r"[ \t]*+"
    gap = r"[ \t]+" if separator == " " else pad + re.escape(separator)
    return re.compile(
        rf'{pad}(?:"({_ESCAPED})"|"((?:[^"]|"")*+)"|((?:{pad}.)*?))(?:{pad}(\n)|{gap})'
    )


def _check_quote(row: str, separator: str, fields: list[str], line: int) -> None:
    """A field in quotes may have many lines, but not if each would be a row like the first.

    Prose often has a comma on each line, so the lines must also have their digits in like columns.
    """
    by = None if separator == " " else separator
    lines = [each.split(by) for each in row.split("\n") if each.strip()]
    if len(fields) < 2 or len(lines) < 2 or any(len(each) != len(fields) for each in lines):
        return
    others = [at for at, field in enumerate(fields) if "\n" not in field]
    digits = {tuple(any(map(str.isdigit, each[at])) for at in others) for each in lines}
    if len(digits) == 1 and (any(*digits) or len(fields) > 2 or len(lines) > 3):
        raise ValueError(
            f"line {line} opens a quote that would take in the next {len(lines) - 1} row(s): "
            "close it or remove it"
        )


def filled(fields: Sequence[str]) -> int:
    """Count the fields up to the last that is not empty."""
    if fields and fields[-1]:
        return len(fields)
    return max((index + 1 for index, field in enumerate(fields) if field), default=0)


def parse(text: Text, dialect: Dialect, wanted: Mapping[str, int]) -> pl.DataFrame:
    """Return `LINE` and the `wanted` fields, given by name and index. An empty field is null."""
    blocks = list(_blocks(text, dialect, list(wanted.values())))
    columns = {LINE: LINE} | {name: str(index) for name, index in wanted.items()}
    return pl.DataFrame(
        {name: _joined([block[key] for block in blocks]) for name, key in columns.items()}
    )


def _joined(pieces: list[pl.Series]) -> pl.Series:
    """Join the blocks' pieces of a column, in the type that holds them all, without a copy."""
    types = {piece.dtype for piece in pieces}
    if len(types) > 1:
        pieces = [piece.cast(pl.String if pl.String in types else pl.Float64) for piece in pieces]
    return pl.concat(pieces, rechunk=False)


def _blocks(text: Text, dialect: Dialect, wanted: list[int]) -> Iterator[pl.DataFrame]:
    """Yield a frame for each block of text, with `LINE` and the fields named by their index."""
    _, line, start = dialect.first
    blocks = chain([next(text.blocks)[start:]], text.blocks)
    ahead = run(lambda block: (block, _parse_alone(block, dialect, wanted)), blocks)
    for block, rows in ahead:
        while block:
            rest = ""
            if rows is None:  # its last row may go on in the next block
                end, both = len(block), block + next(ahead, ("", None))[0]
                rows, end = _parse_irregular(both, dialect, line, end)
                block, rest = both[:end], both[end:]
            else:
                lines = rows[LINE].to_numpy().view(np.uint32) + np.uint32(line)
                rows.replace_column(0, pl.Series(LINE, lines))
            yield rows
            line, block = line + count_lines(block), rest
            rows = _parse_alone(rest, dialect, wanted) if rest else None


def _parse_alone(text: str, dialect: Dialect, wanted: list[int]) -> pl.DataFrame | None:
    """Parse a block that has one row a line, on any thread, or return None. Lines count from 0."""
    rows = _parse_plain(text, dialect) if dialect.kinds.keys() >= set(wanted) else None
    return _parse_regular(text, dialect, wanted) if rows is None else rows


def _parse_plain(text: str, dialect: Dialect) -> pl.DataFrame | None:
    kinds = "".join(dialect.kinds.get(index, "-") for index in range(dialect.width))
    is_spaced = dialect.separator == " " and "-" in kinds  # a run of spaces is no empty field
    if is_spaced or len(dialect.separator) > 2:
        return None
    found = parse_plain(text, dialect.separator.encode(), kinds.encode())
    if isinstance(found, int):
        return None
    lines, fields = found
    indexed = zip(sorted(dialect.kinds), fields, strict=True)
    columns = {str(index): _typed(values, kinds[index]) for index, values in indexed}
    return pl.DataFrame({LINE: lines} | columns)


def _parse_regular(text: str, dialect: Dialect, wanted: list[int]) -> pl.DataFrame | None:
    """Parse strict CSV with one row a line, or return None."""
    separator = dialect.separator
    if separator == " ":
        if '"' in text:
            return None
        text = pl.Series([text]).str.replace_all(r"[ \t]+", " ")[0]
        text = text.replace(" \n", "\n").replace("\n ", "\n").removeprefix(" ")
    elif len(separator.encode()) > 1 and separator != "::":
        return None
    uses = Counter(wanted)
    fields = split_table(text, separator.encode(), bytes(i in uses for i in range(dialect.width)))
    if fields is None:
        return None
    # A field that has two uses, such as a rating that a condition tests, may be needed as text.
    kinds = {index: dialect.kinds.get(index, "") if uses[index] == 1 else "" for index in uses}
    columns = {str(i): field_column(fields, at, kinds[i]) for at, i in enumerate(sorted(uses))}
    return pl.DataFrame({LINE: fields.lines} | columns)


def field_column(fields: Fields, column: int, kind: str) -> pl.Series:
    """Return a column in the type of `kind`, if there is one and every field fits, or as text."""
    # If another block has text, whole numbers go back to the text that they were, and 4.0 may not.
    for each in "if" if kind == "f" else kind:
        if (values := fields.numbers(column, each.encode())) is not None:
            is_small = each != kind and len(values) and 0 <= values.min() <= values.max() < 128
            return _typed(values.astype(np.int8) if is_small else values, each)  # such as stars
    return pl.Series(fields.strings(column))


def _typed(values: Array, kind: str) -> pl.Series:
    column = pl.Series(values.view(np.float64) if kind == "f" else values)
    return column.cast(pl.Date if kind == "d" else pl.Datetime("us")) if kind in "dt" else column


def _parse_irregular(text: str, dialect: Dialect, line: int, end: int) -> tuple[pl.DataFrame, int]:
    """Parse the rows that begin before `end`; also return where the next one begins."""
    separator, width = dialect.separator, dialect.width
    rows, stop = [], len(text)
    for row in split_rows(text, separator, line):
        if row.start >= end:
            stop = row.start
            break
        fields = row.fields
        if dialect.is_ragged and not any(fields[width:]):
            fields = fields[:width]
        elif dialect.ends_in_text:
            whole_line = text[row.start : text.index("\n", row.start)]
            fields = [*fields[: width - 1], whole_line.split(separator, width - 1)[-1].strip()]
        if len(fields) != width:
            raise ValueError(f"line {row.line} has {len(fields)} field(s), not {width}")
        rows.append((row.line, *(field or None for field in fields)))
    schema = {str(index): pl.String() for index in range(width)}
    return pl.DataFrame(rows, {LINE: pl.UInt32(), **schema}, orient="row"), stop
