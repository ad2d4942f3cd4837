"""Table: named columns over the same rows."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ptree._util.arrays import Array
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.table.column import Column
from ptree.table.group_by import GroupBy
from ptree.tree._ptree import PTree

if TYPE_CHECKING:
    import polars as pl


class Table:
    """From a mapping of names to values or Columns, a pandas or Polars frame, or a NumPy array.

    A path is read by `read_table`. `t[name]` or `t[position]` is a Column, and `len(t)` the rows.
    """

    def __init__(self, source: Any) -> None:
        if isinstance(source, str | os.PathLike):
            from ptree.readers.tables import read_frame

            source = read_frame(source)
        self._columns: dict[str, Column] = {}
        for label, values in _named_values(source):
            if (name := str(label)) in self._columns:
                raise ValueError(f"two columns are named {name!r}")
            try:
                self._columns[name] = values if isinstance(values, Column) else Column(values)
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"column {name!r}: {error}") from None
        if not self._columns:
            raise ValueError("a table needs at least one column")
        for name, column in self._columns.items():
            if len(column) != len(self):
                raise ValueError(
                    f"column {name!r} has {len(column):,} rows, "
                    f"but {self.columns[0]!r} has {len(self):,}"
                )

    @property
    def columns(self) -> list[str]:
        """The names."""
        return list(self._columns)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self._columns.values())

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __getitem__(self, name: str | int) -> Column:
        return self._columns[self.name_of(name)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} rows: {', '.join(self._columns)})"

    def name_of(self, column: str | int) -> str:
        """A column's name, from that or its position."""
        if isinstance(column, int | np.integer) and -len(self._columns) <= column < len(
            self._columns
        ):
            return self.columns[column]
        if not isinstance(column, str) or column not in self._columns:
            raise UnknownColumnError(f"no column {column!r} among {', '.join(self._columns)}")
        return column

    def where(self, condition: str) -> PTree:
        """The rows that meet a condition such as `40 <= red < 60 and cover in ("a", "b")`."""
        from ptree.table.expressions import rows_where

        return rows_where(self, condition)

    def count(self, where: PTree | None = None) -> int:
        return len(self) if where is None else self[0]._checked_mask(where).count()

    def rows(self, where: PTree | None = None) -> pl.DataFrame:
        """The rows of `where`, in their order."""
        import polars as pl

        return pl.DataFrame({name: self[name].to_series(where) for name in self})

    def group_by(self, *keys: str | int) -> GroupBy:
        if len(keys) == 1 and isinstance(keys[0], list | tuple):
            return self.group_by(*keys[0])
        return GroupBy(self, list(dict.fromkeys(map(self.name_of, keys))))

    def info(self) -> pl.DataFrame:
        """A row for each column: its type, missing rows, slices, bytes and compression.

        Compression is the bytes of its slices as plain bit vectors, over those of its trees.
        """
        import polars as pl

        return pl.DataFrame(
            {
                "column": name,
                "type": column.coding.name,
                "missing": len(self) - column.count(),
                "slices": len(column.slices),
                "bytes": column.nbytes,
                "compression": (len(column.slices) + (column.count() < len(self)))
                * len(self)
                / 8
                / max(column.nbytes, 1),
            }
            for name, column in self._columns.items()
        )

    def save(self, path: PathLike) -> None:
        """Write one file, which `ptree.load` maps into memory."""
        container.write(path, "table", *self.to_stored())

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the metadata and the arrays from which `from_stored` rebuilds this table."""
        metadata: dict[str, Any] = {"names": self.columns, "columns": []}
        arrays: dict[str, Array] = {}
        for position, column in enumerate(self._columns.values()):
            column_metadata, column_arrays = column.to_stored()
            metadata["columns"].append(column_metadata)
            arrays |= {f"{position}.{key}": array for key, array in column_arrays.items()}
        return metadata, arrays

    @classmethod
    def from_stored(cls, metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Rebuild a table from the result of `to_stored`. The arrays are checked, not copied."""
        arrays_by_column: dict[int, dict[str, Array]] = {}
        for name, array in arrays.items():
            position, key = name.split(".")
            arrays_by_column.setdefault(int(position), {})[key] = array
        columns = [
            Column.from_stored(column_metadata, arrays_by_column[position])
            for position, column_metadata in enumerate(metadata["columns"])
        ]
        return cls(dict(zip(metadata["names"], columns, strict=True)))


def read_table(
    path: PathLike,
    *,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    columns: Sequence[str] = (),
    text: Sequence[str] = (),
) -> Table:
    """From Parquet or delimited text. The header and the separator are found, if not given.

    `columns` are the only ones to read. Those in `text` stay text, however they look.
    """
    from ptree.readers.tables import read_frame

    return Table(
        read_frame(
            path, header=header, separator=separator, encoding=encoding, columns=columns, text=text
        )
    )


class UnknownColumnError(KeyError, ValueError):
    __str__ = ValueError.__str__


def _named_values(source: Any) -> list[tuple[Any, Any]]:
    if hasattr(type(source), "collect"):
        raise TypeError("this frame is lazy: call collect() on it first")
    if isinstance(source, Table):
        return [(name, source[name]) for name in source]
    if hasattr(source, "get_columns"):
        return [(series.name, series) for series in source.get_columns()]
    if isinstance(source, Mapping) or (hasattr(source, "columns") and hasattr(source, "items")):
        return list(source.items())
    if isinstance(source, np.ndarray) and source.dtype.names:
        return [(name, source[name]) for name in source.dtype.names]
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return list(enumerate(source.T))
    raise TypeError(
        "a Table takes a mapping of names to columns, a pandas or Polars frame, a 2-D or "
        f"structured array, or a path; not {type(source).__name__}"
    )
