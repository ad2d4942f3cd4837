"""The readers' entry point: from files of any format to named columns with line numbers."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import isclose
from typing import NamedTuple

from ptree.readers.delimited import Dialect, Row, parse
from ptree.readers.lazy import pl
from ptree.readers.sniff import Layout, Shape, sniff
from ptree.readers.source import (
    Source,
    Sources,
    Text,
    error_context,
    files_in,
    has_types,
    is_parquet,
    name_of,
    reading,
    refuse_sheet,
)
from ptree.readers.typed_files import open_typed
from ptree.readers.values import (
    LINE,
    NO_VALUE,
    NUMBER,
    TOTAL,
    parse_numbers,
    refuse,
    typed_ids,
    whole_numbers,
)


class Columns(NamedTuple):
    """The columns that a `Shape` chose from a file.

    Attributes:
        rows: The columns, and `LINE`. Those of a text file are strings, with null for an empty
            field, unless a native parser typed them. Those of Parquet and JSON keep their types,
            and a "line" is then a row. Lines are counted through all the files.
        headings: What the file's header calls each column, or "" if it gives no name.
        is_text: False for Parquet and JSON.
        is_parquet: True for Parquet, which alone has a type for dates.
    """

    rows: pl.DataFrame
    headings: dict[str, str]
    is_text: bool
    is_parquet: bool = False

    def names(self) -> list[str]:
        """Return the names of the columns that have a heading or a value.

        A separator at the end of each row leaves a column that has neither.
        """
        return [name for name in self.headings if self.headings[name] or self.rows[name].count()]

    def ids(self, name: str, kind: type | None = None) -> pl.Series:
        """Return a column as ids of type `kind`, int or str, or else of the type that suits it."""
        ids = self.rows[name]
        if ids.dtype.is_float() or (self.is_text and ids.dtype == pl.String and kind is not str):
            ids = whole_numbers(self.rows, name)
            self = self._replace(rows=self.rows.with_columns(ids))
        if not ids.dtype.is_integer() and ids.dtype not in (pl.String, pl.Categorical, pl.Enum):
            raise ValueError(f"{name} ids must be integers or strings, not {ids.dtype}")
        if self.is_text or ids.dtype.is_integer():
            return typed_ids(self.rows, name, kind)
        return typed_ids(self.rows.with_columns(ids.cast(pl.String)), name, kind or str)

    def refuse_missing(self, name: str, what: str) -> None:
        """Raise ValueError if a row has no value in a column."""
        refuse(self.rows, name, self.rows[name].is_null(), f"the {what} is missing")


@contextmanager
def open_columns(
    source: Sources,
    shape: Shape,
    encoding: str = "utf-8",
    parts: Sequence[Source] = (),
    sheet: str | None = None,
) -> Iterator[Columns]:
    """Read the columns of a file, a zip, a folder of Parquet, or a list of them as one table.

    `parts` are the files in `source`, if the caller has found them. A ValueError raised in the
    `with` block gets the name of the file that has its line.
    """
    with files_in(parts or source, ["*.parquet"]) as files:
        tables: list[tuple[Source, Columns]] = []
        for file in files:
            may_skip = bool(tables) or file is not files[-1]
            if table := _read_file(file, shape, encoding, sheet, may_skip):
                tables.append((file, table))
    columns, starts = _joined(source, tables)
    try:
        yield columns
    except ValueError as error:
        where, message = tables[0][0] if len(files) == 1 else source, str(error)
        if found := re.match(r"line (\d+)", message):
            at = bisect_left(starts, int(found[1])) - 1
            where = tables[at][0]
            message = f"line {int(found[1]) - starts[at]}{message[found.end() :]}"
        raise ValueError(f"{name_of(where)}: {message}") from None


def _read_file(
    file: Source, shape: Shape, encoding: str, sheet: str | None, may_skip: bool
) -> Columns | None:
    if not has_types(file):
        with reading(file, encoding, sheet) as text:
            return parse_columns(text, shape)
    with open_typed(file, encoding, keep_order=not shape.needed) as (names, height, read):
        if not height and may_skip:
            return None  # an empty part need not have the others' columns
        refuse_sheet(sheet)
        layout = Layout(len(names), names, "", [], [])
        chosen = shape.choose(layout)
        columns = read([names[at] for at in chosen.values()])
    rows = pl.DataFrame({name: columns[names[at]] for name, at in chosen.items()})
    rows, headings = rows.with_row_index(LINE, 1), _headings(layout, chosen)
    return Columns(rows, headings, is_text=False, is_parquet=is_parquet(file))


def _joined(source: Sources, tables: list[tuple[Source, Columns]]) -> tuple[Columns, list[int]]:
    """Put the files' rows together. Also return the number of lines before each file."""
    first_file, first = tables[0]
    if len(tables) == 1:
        return first, [0]
    frames, starts = [], [0]
    for file, table in tables:
        with error_context(file):
            if table.is_text != first.is_text:
                raise ValueError(f"it cannot be read with {first_file}: only one of them is text")
            if set(table.names()) != set(first.names()):
                raise ValueError(f"it has {table.names()}, but others have {first.names()}")
        lines = table.rows[LINE].cast(pl.Int64) + starts[-1]
        frames.append([lines, *(table.rows[name] for name in first.names())])
        starts.append(lines[-1] if len(lines) else starts[-1])
    with error_context(source):
        rows = pl.DataFrame([_stacked(pieces) for pieces in zip(*frames, strict=True)])
    headings = {name: first.headings[name] for name in first.names()}
    return first._replace(rows=rows, headings=headings), starts


def _stacked(pieces: Sequence[pl.Series]) -> pl.Series:
    """Join the files' pieces of a column. Polars alone would join times to numbers as integers."""
    types = list(dict.fromkeys(piece.dtype for piece in pieces if piece.count()))
    problem = (
        f"the files' types do not agree: {pieces[0].name!r} is {' and '.join(map(str, types))}"
    )
    if len({each.is_temporal() for each in types if each != pl.String}) > 1:
        raise ValueError(problem)
    if len(types) > 1 and pl.Enum in types:
        raise ValueError(problem)
    try:
        typed = (each if each.count() or not types else each.cast(types[0]) for each in pieces)
        frames = [piece.to_frame("piece") for piece in typed]
        return pl.concat(frames, how="vertical_relaxed").to_series().alias(pieces[0].name)
    except pl.exceptions.PolarsError:
        raise ValueError(problem) from None


def parse_columns(text: Text, shape: Shape) -> Columns:
    """Read the columns of a text file that is already open."""
    layout = sniff(text.head, shape)
    chosen = shape.choose(layout)
    if not layout.sample:
        rows = pl.DataFrame(schema=dict.fromkeys([LINE, *chosen], pl.String))
        return Columns(rows, _headings(layout, chosen), is_text=True)
    first = layout.sample[0]
    if layout.header and shape.needed:
        _refuse_units(layout.sample, chosen)
    kinds = dict.fromkeys(chosen.values(), shape.other_kind) if shape.other_kind else {}
    kinds |= {chosen[name]: kind for name, kind in shape.kinds.items() if name in chosen}
    for index in kinds:
        if kinds[index] == "t":
            time = first.fields[index]
            kinds[index] = "t" if ":" in time else "d" if "-" in time else "i"
    # Netflix's list of movies has no header, and no quotes around the commas in its titles.
    ends_in_text = not layout.header and chosen.get("title") == layout.width - 1
    dialect = Dialect(layout.separator, layout.width, first, kinds, shape.is_ragged, ends_in_text)
    rows = parse(text, dialect, chosen)
    _refuse_totals(rows, list(chosen), has_ids=bool(shape.needed))
    return Columns(rows, _headings(layout, chosen), is_text=True)


def _refuse_units(sample: list[Row], chosen: dict[str, int]) -> None:
    """Refuse a first row with words above several columns of numbers, which would become text."""
    columns = list(zip(*(row.fields for row in sample), strict=False))
    words = [
        first
        for first, *below in (columns[at] for at in set(chosen.values()) if at < len(columns))
        if re.fullmatch(r"\D+", first) and not re.match(NO_VALUE, first)
        if any(below) and all(map(NUMBER.fullmatch, filter(None, below)))
    ]
    if len(words) > 1:
        raise ValueError(f"line {sample[0].line} is a second header, with {words[:5]}: remove it")


def _refuse_totals(rows: pl.DataFrame, names: list[str], *, has_ids: bool) -> None:
    """Refuse a last row that says "Total" below integers, or for once in the first column.

    A user or a product may be called Total, so among ids the row must also have a gap or a sum.
    """
    for name in names[:2]:
        column = rows[name]
        if len(column) > 1 and TOTAL.fullmatch(str(column[-1])):
            is_label = name == names[0] and len(column) > 2 and (column == column[-1]).sum() == 1
            is_label = is_label and (not has_ids or any(map(_ends_as_total, rows[names])))
            if is_label or column.cast(pl.Int64, strict=False).null_count() == 1:
                raise ValueError(f"line {rows[LINE][-1]} is a row of totals: remove it")


def _ends_as_total(column: pl.Series) -> bool:
    numbers = parse_numbers(column.cast(pl.String)).fill_null(0).to_numpy()
    return column[-1] is None or (numbers[-1] > 0 and isclose(numbers[-1], numbers[:-1].sum()))


def _headings(layout: Layout, chosen: dict[str, int]) -> dict[str, str]:
    header = dict(enumerate(layout.header))
    return {name: header.get(index, "") for name, index in chosen.items()}
