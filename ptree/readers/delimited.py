"""Split delimited text into fields, once its separator and its first row of data are known.

Each block of text goes to the quickest of three parsers that can be sure of it: the native one for
plain numbers and dates, Polars for strict CSV, and a regular expression for everything else.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ptree.parallel.threads import run
from ptree.readers._fast_parse import count_lines, parse_plain
from ptree.readers.lazy import pl
from ptree.readers.source import Text
from ptree.readers.values import LINE

_MOST_CHECKED_FIELDS = 1000  # the pattern of a wider row is too large to compile
# Some programs write a quote inside quotes as \". Only such a field has escapes.
_ESCAPED = r'(?:[^"\\]|\\[^"])*+\\"(?:[^"\\]|\\[\s\S])*+'
_STAND_IN = "\x1f"  # replaces the separators that Polars cannot take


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
    kinds: Mapping[int, str]  # the fields to try on `parse_plain`, by index, and their kinds
    is_ragged: bool  # whether a row may have spare fields at its end, if they are empty
    ends_in_text: bool  # whether the last field runs to the end of the line


def split_rows(text: str, separator: str, line: int = 1) -> Iterator[Row]:
    """Yield the rows that are not blank, from text that starts at `line` and ends in a newline.

    The csv module cannot do this: it takes neither `::` nor padding after a closing quote.
    """
    pad = " *+" if separator == "\t" else r"[ \t]*+"
    gap = r"[ \t]+" if separator == " " else pad + re.escape(separator)
    field = re.compile(
        rf'{pad}(?:"({_ESCAPED})"|"((?:[^"]|"")*+)"|((?:{pad}.)*?))(?:{pad}(\n)|{gap})'
    )
    fields, start = [], 0
    for match in field.finditer(text):
        escaped, quoted, value, newline = match.groups()
        if value is None:
            value = re.sub(r"(?s)\\(.)", r"\1", escaped) if escaped else quoted.replace('""', '"')
        fields.append(value.strip())
        if newline:
            lines = text.count("\n", start, match.end())
            if lines > 1:
                _check_quote(text[start : match.end()], separator, fields, line)
            if any(fields):
                yield Row(fields, line, start)
            line += lines
            fields, start = [], match.end()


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
    return max((index + 1 for index, field in enumerate(fields) if field), default=0)


def parse(text: Text, dialect: Dialect, wanted: Mapping[str, int]) -> pl.DataFrame:
    """Return `LINE` and the `wanted` fields, given by name and index. An empty field is null."""
    chosen = [pl.col(str(index)).alias(name) for name, index in wanted.items()]
    blocks = (block.select(LINE, *chosen) for block in _blocks(text, dialect))
    return pl.concat(blocks, how="vertical_relaxed", rechunk=False)


def _blocks(text: Text, dialect: Dialect) -> Iterator[pl.DataFrame]:
    """Yield a frame for each block of text, with `LINE` and the fields named by their index."""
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
                rows.replace_column(0, rows[LINE].cast(pl.Int64) + line)
            if rows[:, 1].has_nulls():  # there may be blank rows to drop
                rows = rows.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
            yield rows
            line, block = line + count_lines(block), rest
            rows = _parse_alone(rest, dialect) if rest else None


def _parse_alone(text: str, dialect: Dialect) -> pl.DataFrame | None:
    """Parse a block that has one row a line, on any thread, or return None. Lines count from 0."""
    rows = _parse_plain(text, dialect)
    return _parse_regular(text, dialect) if rows is None else rows


def _parse_plain(text: str, dialect: Dialect) -> pl.DataFrame | None:
    kinds = "".join(dialect.kinds.get(index, "-") for index in range(dialect.width))
    is_spaced = dialect.separator == " " and "-" in kinds  # a run of spaces is no empty field
    if not dialect.kinds or is_spaced or len(dialect.separator) > 2:
        return None
    found = parse_plain(text, dialect.separator.encode(), kinds.encode())
    if isinstance(found, int):
        return None
    lines, fields = found
    columns = [pl.Series(LINE, lines)]
    for index, values in zip(sorted(dialect.kinds), fields, strict=True):
        column = pl.Series(str(index), values.view(np.float64) if kinds[index] == "f" else values)
        columns.append(column.cast(pl.Date) if kinds[index] == "d" else column)
    return pl.DataFrame(columns)


def _parse_regular(text: str, dialect: Dialect) -> pl.DataFrame | None:
    """Parse strict CSV with one row a line, or return None.

    Polars pads short rows and leaves stray quotes undefined, so it sees only checked text.
    """
    separator = dialect.separator
    if separator in ("::", " "):
        if '"' in text or _STAND_IN in text:
            return None
        if separator == " ":
            text = pl.Series([text]).str.replace_all(r"[ \t]+", " ")[0]
            text = text.replace(" \n", "\n").replace("\n ", "\n").removeprefix(" ")
        text, separator = text.replace(separator, _STAND_IN), _STAND_IN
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
    return rows.with_row_index(LINE)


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
    return pl.DataFrame(rows, {LINE: pl.get_index_type(), **schema}, orient="row"), stop
