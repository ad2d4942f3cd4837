"""What a table holds: named columns, and the ways to look at, change and save them."""

from __future__ import annotations

import copy
import glob
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ptree._util.arrays import Array
from ptree.encoding.rounding import decimals_by_column
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.table import display
from ptree.table.column import Column
from ptree.table.expressions import evaluate_expression, rows_where
from ptree.table.frames import as_matrix, named_values
from ptree.table.names import resolve_name
from ptree.table.operands import Operands, Parser, column_of_tree
from ptree.tree._ptree import PTree
from ptree.tree.row_order import shared_order

if TYPE_CHECKING:
    import polars as pl

Decimals = int | Mapping[str, int] | None
PARSER = Parser(evaluate_expression, rows_where)


class NamedColumns:
    """The columns of a `Table`, which adds the queries on them."""

    def __init__(self, source: Any, *, decimals: Decimals = None) -> None:
        if isinstance(source, str | os.PathLike) and container.is_stored(source):
            source = container.load(source, {"table": NamedColumns.from_stored})
        elif isinstance(source, str | os.PathLike):
            from ptree.readers.tables import read_frame  # on first use, to keep start-up quick

            source = read_frame(matching_files(source))
        pairs = named_values(
            {n: source[n] for n in source} if isinstance(source, NamedColumns) else source
        )
        places = decimals_by_column(decimals, [str(label) for label, _ in pairs])
        self._columns: dict[str, Column] = {}
        for label, values in pairs:
            if (name := str(label)) in self._columns:
                raise ValueError(f"two columns are named {name!r}")
            with naming_column(name):
                self._columns[name] = _as_column(values, places[name])
        if not self._columns:
            raise ValueError("a table needs at least one column")
        for name, column in self._columns.items():
            if len(column) != len(self):
                raise ValueError(
                    f"column {name!r} has {len(column):,} rows, "
                    f"but {self.columns[0]!r} has {len(self):,}"
                )
        reduce(shared_order, (column.present.row_order for column in self._columns.values()))

    @property
    def columns(self) -> list[str]:
        """The names of the columns, in order."""
        return list(self._columns)

    @property
    def nbytes(self) -> int:
        """The number of bytes that the trees of all the columns take."""
        return sum(column.nbytes for column in self._columns.values())

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._columns

    def __getitem__(self, name: str | int) -> Column:
        if isinstance(name, list | tuple | slice | PTree):
            raise TypeError("[] takes one column: use select(*columns), rows(where) or head(n)")
        return self._columns[resolve_name(self._columns, name)].within(self._columns)

    def __repr__(self) -> str:
        return display.as_text(self._title, self._columns)

    def _repr_html_(self) -> str:
        return display.as_html(self._title, self._columns)

    def _ipython_key_completions_(self) -> list[str]:
        return self.columns

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a Table must be decoded, so it cannot be an array without a copy")
        return np.asarray(as_matrix([each.to_numpy() for each in self._columns.values()]), dtype)

    @property
    def _title(self) -> str:
        counts = (len(self), "row"), (len(self._columns), "column")
        sizes = ", ".join(f"{n:,} {noun}{'s' * (n != 1)}" for n, noun in counts)
        return f"{type(self).__name__}: {sizes}"

    @property
    def _operands(self) -> Operands:
        return Operands(self._columns, PARSER)

    def name_of(self, column: str | int) -> str:
        """Look up the name of a column.

        Args:
            column: Its name, or its position. A negative position counts from the end.

        Returns:
            The name.

        Raises:
            KeyError: If there is no such column. The error is also a ValueError.

        Examples:
            >>> ptree.Table({"red": [40], "green": [90]}).name_of(-1)
            'green'
        """
        return resolve_name(self._columns, column)

    def select(self, *columns: str | int) -> Self:
        """Keep only some columns. Their trees are shared, not copied.

        Args:
            *columns: The names or positions of the columns, in the order wanted.

        Returns:
            A table of those columns. A raster stays a raster.

        Examples:
            >>> ptree.Table({"red": [40], "green": [90], "blue": [5]}).select(2, "red").columns
            ['blue', 'red']
        """
        return self._with({name: self._columns[name] for name in map(self.name_of, columns)})

    def with_columns(self, columns: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """Add or replace columns. The others are shared, and this table does not change.

        Args:
            columns: New columns by name, for names that cannot be keywords.
            **named: Each is an expression's text, a number, a `Column`, a tree or values. An
                expression may use the columns before it.

        Returns:
            A table with those columns. A raster stays a raster.

        Examples:
            >>> orders = ptree.Table({"quantity": [3, -1], "price": [0.1, 2.5]})
            >>> orders.with_columns(revenue="quantity * price")["revenue"].sum()
            -2.2
        """
        table = self
        for name, values in {**(columns or {}), **named}.items():
            if isinstance(values, str | int | float | np.number | np.bool):
                values = table._operands.column(str(values))
            table = table._with(table._columns | {name: values})
        return table

    def _with(self, columns: Mapping[str, Any]) -> Self:
        """Return a copy of this table, or of this raster, that has other columns."""
        other = copy.copy(self)
        for name in vars(self):  # what was computed from all the columns would be stale
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(other, name)
        NamedColumns.__init__(other, columns)
        return other

    def info(self) -> pl.DataFrame:
        """Describe how each column is stored.

        Returns:
            A Polars frame with a row for each column: its name (`column`), `type`, number of
                `missing` rows, number of `slices`, `bytes` and `compression`. Compression is the
                size of its trees as plain bit vectors, divided by their stored size.

        Examples:
            >>> ptree.Table({"red": [40, None, 200]}).info().row(0)[:4]
            ('red', 'integer', 1, 8)
        """
        import polars as pl

        return pl.DataFrame(_describe(name, column) for name, column in self._columns.items())

    def save(self, path: PathLike) -> None:
        """Write the table to one file, which `ptree.load` opens.

        Args:
            path: The file to write. An existing file is replaced once the new one is complete.

        Examples:
            >>> ptree.Table({"red": [40, 10]}).save("table.ptree")
            >>> ptree.load("table.ptree")["red"].sum()
            50
        """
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
        """Rebuild a table from the result of `to_stored`.

        Args:
            metadata: The names and the metadata of the columns.
            arrays: The arrays of the columns. They are checked, and the trees are not copied.

        Returns:
            The table.
        """
        arrays_by_column: dict[int, dict[str, Array]] = {}
        for name, array in arrays.items():
            position, key = name.split(".")
            arrays_by_column.setdefault(int(position), {})[key] = array
        columns = [
            Column.from_stored(column_metadata, arrays_by_column[position])
            for position, column_metadata in enumerate(metadata["columns"])
        ]
        return cls(dict(zip(metadata["names"], columns, strict=True)))


def matching_files(path: Any) -> Any:
    """Replace a pattern with the files that match it, in order of name."""
    if isinstance(path, str | os.PathLike) and not os.path.exists(path):
        return sorted(glob.glob(os.fspath(path), recursive=True)) or path
    return path


def _as_column(values: Any, decimals: int | None) -> Column:
    if isinstance(values, PTree):
        return column_of_tree(Column, values)
    if not isinstance(values, Column):
        return Column(values, decimals=decimals)
    column: Column = values
    if decimals is not None and column.coding.name in ("decimal", "float"):
        column = column.round(decimals)
    return column.within(None)  # so that it does not keep the table that it came from alive


@contextmanager
def naming_column(name: str) -> Iterator[None]:
    """Put a column's name in the errors about its values."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"column {name!r}: {error}") from None


def _describe(name: str, column: Column) -> dict[str, Any]:
    n_missing = len(column) - column.count()
    n_vectors = len(column.slices) + (n_missing > 0)  # presence needs one only if rows are missing
    return {
        "column": name,
        "type": column.coding.name,
        "missing": n_missing,
        "slices": len(column.slices),
        "bytes": column.nbytes,
        "compression": n_vectors * len(column) / 8 / max(column.nbytes, 1),
    }
