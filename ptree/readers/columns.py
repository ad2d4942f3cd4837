"""The readers' entry point: from delimited text or Parquet to named columns with line numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ptree.readers.delimited import Dialect, parse
from ptree.readers.lazy import pl
from ptree.readers.sniff import Layout, Shape, sniff
from ptree.readers.source import Source, Text, error_context, is_parquet, reading
from ptree.readers.typed_files import read_parquet
from ptree.readers.values import LINE, TOTAL, refuse, typed_ids


class Columns(NamedTuple):
    """The columns that a `Shape` chose from a file.

    Attributes:
        rows: The columns, and `LINE`. Those of a text file are strings, with null for an empty
            field, unless the native parser read them. Those of Parquet keep their types, and a
            "line" is then a row, counted through all the files.
        headings: What the file's header calls each column, or "" if it gives no name.
        is_text: False for Parquet.
    """

    rows: pl.DataFrame
    headings: dict[str, str]
    is_text: bool

    def names(self) -> list[str]:
        """Return the names of the columns that have a heading or a value.

        A separator at the end of each row leaves a column that has neither.
        """
        return [name for name in self.headings if self.headings[name] or self.rows[name].count()]

    def ids(self, name: str, kind: type | None = None) -> pl.Series:
        """Return a column as ids of type `kind`, int or str, or else of the type that suits it."""
        ids = self.rows[name]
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
    source: Source, shape: Shape, encoding: str = "utf-8", parts: Sequence[Source] = ()
) -> Iterator[Columns]:
    """Read a file's columns. A ValueError raised in the `with` block gets the file's name.

    If `source` is a folder or an archive of Parquet, `parts` are the files in it.
    """
    parts = parts or [source]
    if is_parquet(parts[0]):
        columns = _read_parquet_parts(source, parts, shape)
    else:
        with reading(source, encoding) as text:
            columns = parse_columns(text, shape)
    with error_context(source):
        yield columns


def parse_columns(text: Text, shape: Shape) -> Columns:
    """Read the columns of a text file that is already open."""
    layout = sniff(text.head, shape)
    chosen = shape.choose(layout)
    if not layout.sample:
        rows = pl.DataFrame(schema=dict.fromkeys([LINE, *chosen], pl.String))
        return Columns(rows, _headings(layout, chosen), is_text=True)
    first = layout.sample[0]
    kinds = {chosen[name]: kind for name, kind in shape.kinds.items() if name in chosen}
    for index in kinds:
        if kinds[index] == "t":
            kinds[index] = "d" if "-" in first.fields[index] else "i"
    # Netflix's list of movies has no header, and no quotes around the commas in its titles.
    ends_in_text = not layout.header and chosen.get("title") == layout.width - 1
    dialect = Dialect(layout.separator, layout.width, first, kinds, shape.is_ragged, ends_in_text)
    rows = parse(text, dialect, chosen)
    _refuse_totals(rows, list(chosen))
    return Columns(rows, _headings(layout, chosen), is_text=True)


def _refuse_totals(rows: pl.DataFrame, names: list[str]) -> None:
    """Refuse a last row that says "Total" below integers, or for once in the first column."""
    for name in names[:2]:
        column = rows[name]
        if len(column) > 1 and TOTAL.fullmatch(str(column[-1])):
            is_label = name == names[0] and len(column) > 2 and (column == column[-1]).sum() == 1
            if is_label or column.cast(pl.Int64, strict=False).null_count() == 1:
                raise ValueError(f"line {rows[LINE][-1]} is a row of totals: remove it")


def _read_parquet_parts(source: Source, parts: Sequence[Source], shape: Shape) -> Columns:
    frames: list[pl.DataFrame] = []
    for part in parts:
        frame = read_parquet(part)
        if frame.is_empty() and (frames or part is not parts[-1]):
            continue  # an empty part need not have the others' columns
        with error_context(part):
            layout = Layout(frame.width, frame.columns, "", [], [])
            chosen = shape.choose(layout)
            frames.append(pl.DataFrame({name: frame.to_series(at) for name, at in chosen.items()}))
            if list(chosen) != frames[0].columns:
                raise ValueError(f"it has {list(chosen)}, but others have {frames[0].columns}")
    with error_context(source):
        try:
            rows = pl.concat(frames, how="vertical_relaxed").with_row_index(LINE, 1)
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"the files' types do not agree: {error}") from None
    return Columns(rows, _headings(layout, chosen), is_text=False)


def _headings(layout: Layout, chosen: dict[str, int]) -> dict[str, str]:
    header = dict(enumerate(layout.header))
    return {name: header.get(index, "") for name, index in chosen.items()}
