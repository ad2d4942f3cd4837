"""Delimited text as rows of fields."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import polars as pl

MARKS = ("::", "\t", ";", ",", "|")  # that separate fields; a tie goes to the earlier
NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")

_BLOCK = 1 << 22  # characters parsed at a time; an irregular row slows only its own block
_INTEGER = "(?:0|[1-9][0-9]{0,17})"
_DECIMAL = r"-?[0-9]{1,18}(?:\.[0-9]+)?"


class Row(NamedTuple):
    fields: list[str]
    line: int
    start: int  # offset in the text


class Dialect(NamedTuple):
    separator: str
    width: int
    first: Row
    kinds: Mapping[int, type]  # fields that may come back as int or float, if they are plainly so


def split_rows(text: str, separator: str, start: int = 0, line: int = 1) -> Iterator[Row]:
    """Yield the rows that are not blank. The text ends in a newline.

    The csv module cannot do this: it takes neither `::` nor padding after a closing quote.
    """
    pad = " *+" if separator == "\t" else r"[ \t]*+"
    gap = r"[ \t]+" if separator == " " else pad + re.escape(separator)
    field = re.compile(rf'{pad}(?:"((?:[^"]|"")*+)"|(.*?))(?:{pad}(\n)|{gap})')
    fields = []
    for match in field.finditer(text, start):
        quoted, plain, newline = match.groups()
        fields.append((plain if quoted is None else quoted.replace('""', '"')).strip())
        if newline:
            if any(fields):
                yield Row(fields, line, start)
            line += text.count("\n", start, match.end())
            fields, start = [], match.end()


def filled(fields: Sequence[str]) -> int:
    """Count the fields up to the last that is not empty."""
    return max((index + 1 for index, field in enumerate(fields) if field), default=0)


def parse(text: str, dialect: Dialect, wanted: Mapping[str, int] | None = None) -> pl.DataFrame:
    """`line`, and the fields from the first row on: all by their index, or those `wanted`."""
    import polars as pl

    names = wanted or {str(index): index for index in range(dialect.width)}
    chosen = {name: str(index) for name, index in names.items()}
    blocks = (block.select("line", **chosen) for block in _blocks(text, dialect))
    return pl.concat(blocks, how="vertical_relaxed", rechunk=False)


def _blocks(text: str, dialect: Dialect) -> Iterator[pl.DataFrame]:
    """Yield the line number and the fields of each row; an empty field is null."""
    import polars as pl

    _, line, start = dialect.first
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        block = _parse_regular(text[start:end], dialect, line)
        if block is None:
            block, end = _parse_irregular(text, dialect, line, start, end)
            line += text.count("\n", start, end)
        else:
            line += len(block)
        if block[:, 1].has_nulls():
            block = block.filter(pl.any_horizontal(pl.exclude("line").is_not_null()))
        yield block
        start = end


def _parse_regular(text: str, dialect: Dialect, line: int) -> pl.DataFrame | None:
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
    schema: dict[str, pl.DataType] = {str(index): pl.String() for index in range(dialect.width)}
    fields = [rf'(?:"(?:[^"\n]|"")*"|[^"\n{separator}]*)'] * dialect.width
    numbers, types = fields.copy(), schema.copy()
    for index, wanted in dialect.kinds.items():
        pattern, kind = (_DECIMAL, pl.Float64()) if wanted is float else (_INTEGER, pl.Int64())
        if re.fullmatch(pattern, dialect.first.fields[index]):
            numbers[index], types[str(index)] = pattern, kind
    # Numbers that print back unchanged are parsed at once, which saves making strings of them.
    for patterns, dtypes in (numbers, types), (fields, schema):
        row = f"[{separator}]".join(patterns)
        if pl.Series([text]).str.contains(rf"\A(?:(?:{row})?\n)*\z")[0]:
            source = f"{separator.join(dtypes)}\n{text}".encode()
            block = pl.read_csv(source, separator=separator, schema=dtypes)
            if not text.isascii() or any(each in text for each in ' \t"' if each != separator):
                block = block.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
            return block.with_row_index("line", line)
    return None


def _parse_irregular(
    text: str, dialect: Dialect, line: int, start: int, end: int
) -> tuple[pl.DataFrame, int]:
    """Parse the rows that begin before `end`; also return where the next one begins."""
    import polars as pl

    rows, stop = [], len(text)
    for row in split_rows(text, dialect.separator, start, line):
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
    if rows[role].dtype == pl.Int64:
        return rows[role]
    number = pl.col(role).cast(pl.Int64, strict=False)
    changed = number.cast(pl.String).ne_missing(pl.col(role))
    numbers, bad = rows.lazy().select(number, bad=changed).collect(engine="streaming")
    if kind is int:
        refuse(rows, role, bad, f"the {role} ids must be plain integers, but {{!r}} is not")
    return rows[role] if bad.any() else numbers
