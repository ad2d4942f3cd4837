"""Table: queries on named columns over the same rows, and reading a table from a file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree._util.validation import check_whole
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.table.aggregation import statistics
from ptree.table.aggregation.group_by import GroupBy
from ptree.table.appending import appended
from ptree.table.expressions import rows_where
from ptree.table.fetching import fetch, fetch_sorted
from ptree.table.frames import frame_of
from ptree.table.named_columns import PARSER, Decimals, NamedColumns, matching_files, naming_column
from ptree.table.operands import Operand, Where
from ptree.table.sliced import SlicedColumn
from ptree.tree._ptree import PTree, built

if TYPE_CHECKING:
    import polars as pl


class Table(NamedColumns):
    """Named columns over the same rows.

    `table[name]` or `table[position]` is a `Column`, `len(table)` is the number of rows, and
    iterating gives the names. Wherever a call takes a tree, it takes a condition's text too.
    `numpy.asarray(table)` gives the values, as do the libraries that read Arrow streams.

    Args:
        source: A mapping of names to values, columns or trees, a pandas or Polars frame, an Arrow
            table or stream, a 2-D or structured NumPy array, or the path of a saved table or of a
            file that `read_table` can read.
        decimals: The places to round floats to, for all columns or by name. One value such as
            4e-16 among prices would otherwise turn their few exact slices into 64.

    Raises:
        TypeError: If a column mixes numbers, text and dates, or holds anything else.
        ValueError: If there are no columns, if two share a name, or if their lengths differ.

    Examples:
        >>> table = ptree.Table({"cover": ["crop", "water", "crop"], "red": [40, 10, 60]})
        >>> crop = table["cover"] == "crop"
        >>> table.count(crop), table["red"].mean(crop)
        (2, 50.0)
    """

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.rows().__arrow_c_stream__(requested_schema)

    @staticmethod
    def concat(tables: Iterable[Any]) -> Table:
        """Put the rows of several tables one after another, matching their columns by name.

        Their labels and their decimal places may differ. A column that a table lacks is missing in
        that table's rows.

        Args:
            tables: Tables, or anything else that `Table` takes, such as frames and paths.

        Returns:
            A table with all their columns, in order of first appearance.

        Raises:
            TypeError: If a column has numbers in one table and text or dates in another.

        Examples:
            >>> may, june = ptree.Table({"x": [1]}), ptree.Table({"x": [2.5], "shop": ["a"]})
            >>> ptree.Table.concat([may, june]).rows().rows()
            [(1.0, None), (2.5, 'a')]
        """
        if isinstance(tables, Table | Mapping | str) or hasattr(tables, "columns"):
            raise TypeError("concat takes a list of tables, as in Table.concat([a, b])")
        parts = [Table(each) for each in tables]
        if not parts:
            raise ValueError("concat needs at least one table")
        columns, sizes = {}, list(map(len, parts))
        mappings = [{name: part[name] for name in part} for part in parts]
        for name in dict.fromkeys(name for part in parts for name in part):
            with naming_column(name):
                columns[name] = appended([each.get(name) for each in mappings], sizes)
        return Table(columns)

    def where(self, condition: str) -> PTree:
        """Select the rows that meet a condition written as text.

        As in SQL, `not x > 15` is `x <= 15`, and so leaves out the rows in which x is missing.
        `~table.where("x > 15")` is the complement of a tree, and has those rows too.

        Args:
            condition: Comparisons, `in (...)` and `is None`, joined by `and`, `or` and `not`.
                They may use arithmetic, bit tests, `when.dt.month` and `text.str.contains('a')`.
                Put text and dates in quotes, and a name that is not one word in backticks.

        Returns:
            The tree of those rows.

        Raises:
            ValueError: If the condition cannot be parsed, or names an unknown column.

        Examples:
            >>> table = ptree.Table({"cover": ["crop", "water", "crop"], "red": [40, 50, 60]})
            >>> table.where("40 <= red < 60 and cover in ('crop', 'forest')").to_indices()
            array([0])
        """
        return rows_where(self._columns, condition)

    def count(self, where: Where = None) -> int:
        """Count rows, whether or not they have missing values.

        Args:
            where: The rows to count. The default is all of them.

        Returns:
            The number of rows.

        Examples:
            >>> table = ptree.Table({"red": [40, 10, 60]})
            >>> table.count(table["red"] > 20)
            2
        """
        return len(self) if where is None else self._operands.rows(where).count()

    def rows(
        self,
        where: Where = None,
        *,
        columns: Sequence[str | int] | None = None,
        sort: Operand | Sequence[Operand] = (),
        descending: bool | Sequence[bool] = False,
        limit: int | None = None,
    ) -> pl.DataFrame:
        """Decode rows to a Polars frame.

        Args:
            where: The rows to decode. The default is all of them.
            columns: The columns to decode, or expressions. The default is all of them.
            sort: A column or an expression to sort by, or a list of them. Missing values come
                last, and rows that tie keep the table's order.
            descending: Whether the highest values come first, for all of `sort` or for each.
            limit: The most rows to return. The rest are not decoded.

        Returns:
            The rows, with nulls for missing values.

        Examples:
            >>> table = ptree.Table({"cover": ["crop", "water", "town"], "red": [40, 10, 70]})
            >>> table.rows("red < 50", sort="red", limit=1).to_dicts()
            [{'cover': 'water', 'red': 10}]
        """
        operands = self._operands
        named: Mapping[str, SlicedColumn] = self._columns
        if columns is not None:
            named = operands.by_name(_listed(columns), "value")
        if not named:
            raise ValueError("columns must name at least one column")
        keys = list(map(operands.column, _listed(sort)))
        if isinstance(descending, bool | np.bool):
            descending = [descending] * max(len(keys), descending)
        if len(descending) != len(keys):
            raise ValueError("descending needs sort=, and is one boolean or one for each column")
        limit = None if limit is None else check_whole(limit, "limit", 0)
        rows, wanted = built(operands.rows(where)), list(named.values())
        order = list(zip(keys, descending, strict=True))
        found = fetch_sorted(wanted, rows, order, limit) if keys else fetch(wanted, rows, limit)
        return frame_of(dict(zip(named, found, strict=True)))

    def head(self, n: int = 5) -> pl.DataFrame:
        """Decode the first rows.

        Args:
            n: How many.

        Returns:
            A Polars frame of them.

        Examples:
            >>> ptree.Table({"red": [40, 10, 60]}).head(2).rows()
            [(40,), (10,)]
        """
        return self.rows(limit=check_whole(n, "n", 0))

    def describe(self, where: Where = None) -> pl.DataFrame:
        """Summarise the values of each column.

        Args:
            where: The rows to include. The default is all of them.

        Returns:
            A Polars frame with a row for each `statistic`: `count`, `missing`, `n_unique`, `mean`,
                `std` (with `ddof=0`), `min`, the quartiles and `max`. For text and dates they are
                given as text.

        Examples:
            >>> ptree.Table({"red": [40, None, 60]}).describe().row(3)
            ('mean', 50.0)
        """
        return statistics.describe(self._columns, built(self._operands.rows(where)))

    def group_by(self, *keys: Operand, **named: Operand) -> GroupBy:
        """Group the rows by the values of one or more keys. Missing values form a group too.

        Args:
            *keys: The names or positions of columns, trees, columns or expressions, or one list
                of them. In the result, a tree or a `Column` is called `key`, `key_2` and so on.
            **named: More keys, by the names that they take in the result.

        Returns:
            A `GroupBy`, whose methods compute aggregates for each group.

        Examples:
            >>> table = ptree.Table({"cover": ["crop", "water", "crop"], "red": [40, 10, 60]})
            >>> table.group_by("cover").max("red").rows()
            [('crop', 60), ('water', 10)]
            >>> table.group_by(bright="red > 20").agg(n="count", red=("red", "sum")).rows()
            [(False, 1, 10), (True, 2, 100)]
        """
        if len(keys) == 1 and isinstance(keys[0], list | tuple):
            return self.group_by(*keys[0], **named)
        if not keys and not named:
            raise ValueError("group_by needs at least one column")
        operands = self._operands
        columns = operands.by_name(keys, "key")
        if twice := named.keys() & columns.keys():
            raise ValueError(f"two keys are named {twice.pop()!r}")
        columns |= {name: operands.column(key) for name, key in named.items()}
        return GroupBy(self._columns, columns, PARSER)

    def agg(self, where: Where = None, **aggregates: Any) -> pl.DataFrame:
        """Compute several aggregates of the whole table.

        Args:
            where: The rows to include. The default is all of them.
            **aggregates: Pairs such as `("revenue", "sum")`, as `group_by(...).agg` takes them.

        Returns:
            A Polars frame of one row.

        Examples:
            >>> ptree.Table({"x": [1, 5, 3]}).agg("x > 1", n="count", total=("x", "sum")).rows()
            [(2, 8)]
        """
        return GroupBy(self._columns, {}, PARSER).agg(where, **aggregates)


def read_table(
    path: PathLike | Sequence[PathLike],
    *,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    columns: Sequence[str] = (),
    text: Sequence[str] = (),
    null_values: Sequence[str] | None = None,
    date_order: str | None = None,
    decimals: Decimals = None,
) -> Table:
    """Read a table from delimited text, JSON lines, Excel or Parquet.

    Args:
        path: A file, which may be gzipped or in a zip; a folder of Parquet; "-" for standard input;
            or a list of paths or a pattern such as `sales/*.csv`, for files with the same columns.
            `Table.concat` takes files whose columns differ.
        header: Whether the text has a line of column names. The default is to detect it.
        separator: What separates the fields of a line. The default is to detect it.
        encoding: The encoding of the text.
        sheet: The sheet to read, if an Excel workbook has several.
        columns: The names of the only columns to read. The default is all of them.
        text: The names of columns that stay text, even if they look like numbers or dates.
        null_values: What the file writes for a missing value, in any column. Besides these, a
            word such as `NA` is missing among numbers and dates, and then in the same file's text
            too. An empty list keeps such words in text.
        date_order: "dmy", "mdy" or "ymd", for dates such as `9/7/24` that do not show their order.
        decimals: The places to round floats to, for all columns or by name.

    Returns:
        The table.

    Raises:
        ValueError: If the file is malformed, or can be read in more than one way.

    Examples:
        >>> pl.DataFrame({"cover": ["crop", "water"], "red": [40, 10]}).write_csv("pixels.csv")
        >>> ptree.read_table("pixels.csv")
        Table: 2 rows, 2 columns
        cover         red
        category  integer
        "crop"         40
        "water"        10
    """
    from ptree.readers.tables import read_frame  # on first use, to keep start-up quick

    if isinstance(path, str | os.PathLike) and container.is_stored(path):
        raise ValueError(f"{path} holds saved trees: open it with ptree.load")
    return Table(
        read_frame(
            matching_files(path),
            header=header,
            separator=separator,
            encoding=encoding,
            sheet=sheet,
            columns=columns,
            text=text,
            null_values=null_values,
            date_order=date_order,
        ),
        decimals=decimals,
    )


def _listed(operands: Any) -> list[Any]:
    return [operands] if isinstance(operands, Operand | np.integer) else list(operands)
