"""Column: values stored as bit-slice P-trees, and queried by AND, OR and root counts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.bsi import operations
from ptree.encoding.coerce import as_series
from ptree.encoding.encodings import codes_of
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.table.compare import code_range, rows_above, rows_in_range
from ptree.table.decoding import series_of_codes, values_with_missing
from ptree.table.group_by import GroupBy
from ptree.table.quantiles import quantile_of
from ptree.table.sliced import SlicedColumn, check_mask, deferred_present_rows, present_rows
from ptree.table.sums import Sums, as_column_number, count_and_sum, dot_product, variance
from ptree.tree._ptree import PTree

if TYPE_CHECKING:
    import polars as pl


class Column(SlicedColumn):
    """Numbers, booleans, text or dates, stored exactly as bit slices.

    Each value has a whole-number code, and the codes keep the order of the values. Comparing a
    column with a value or with another column gives a `PTree` of the rows that match. A missing
    row matches nothing, not even `!=`, and aggregates skip it. But `~` is the complement of a tree,
    so `~(x > 15)` has the missing rows too, which `x <= 15` has not.

    A partial date stands for its whole period: `at == "2011-11"` is all of November, and
    `at <= "2011-11-30"` includes all of that day.

    Args:
        values: A list, or an array or a series of NumPy, pandas, Polars or PyArrow. NaN, null and
            masked values are missing.
        present: Booleans or a tree. If it is given, the rows that it leaves out are missing too.

    Attributes:
        slices: A tree for each bit of the codes, lowest first.
        present: The tree of the rows that have a value.
        coding: What the codes stand for. Integers are their own codes if none is negative.

    Examples:
        >>> price = ptree.Column([1.5, 4.0, None, 2.5])
        >>> (price > 2).to_indices()
        array([1, 3])
        >>> price.mean(where=price > 2)
        3.25
    """

    def __bool__(self) -> bool:
        raise TypeError("a Column has no truth value: compare it, and count the tree")

    def __repr__(self) -> str:
        return f"Column({self.count()} of {len(self)} rows, {len(self.slices)} slices)"

    @property
    def nbytes(self) -> int:
        """The number of bytes that the slices and the presence tree take."""
        return sum(tree.nbytes for tree in (self.present, *self.slices))

    def save(self, path: PathLike) -> None:
        """Write the column to one file, which `ptree.load` opens.

        Args:
            path: The file to write. An existing file is replaced once the new one is complete.

        Examples:
            >>> ptree.Column([1, 2, 3]).save("column.ptree")
            >>> ptree.load("column.ptree").sum()
            6
        """
        container.write(path, "column", *self.to_stored())

    def to_numpy(self) -> Array:
        """Decode the column to a NumPy array.

        Returns:
            The values. Missing numbers are NaN, missing text is None and missing dates are NaT.
                Integers too large for floats stay integers, with the missing rows masked.

        Examples:
            >>> ptree.Column([1, None, 3]).to_numpy()
            array([ 1., nan,  3.])
        """
        return values_with_missing(self)

    def to_series(self, where: PTree | None = None) -> pl.Series:
        """Decode the column to a Polars series.

        Args:
            where: The rows to decode. The default is all of them.

        Returns:
            The values in row order, with nulls for the missing ones.

        Examples:
            >>> ptree.Column(["a", None, "b"]).to_series().to_list()
            ['a', None, 'b']
        """
        rows = PTree.full(len(self)) if where is None else where
        check_mask(rows, len(self), self.present.row_order)
        series = series_of_codes(self, operations.to_codes(self.slices, rows))
        if self.count(rows) == rows.count():
            return series
        return series.scatter(np.flatnonzero(operations.to_codes([self.present], rows) == 0), None)

    def __ge__(self, other: Any) -> PTree:
        if isinstance(other, Column):
            return rows_above(self, other, or_equal=True)
        return rows_in_range(self, low=code_range(self, other)[0])

    def __gt__(self, other: Any) -> PTree:
        if isinstance(other, Column):
            return rows_above(self, other, or_equal=False)
        return rows_in_range(self, low=code_range(self, other)[1] + 1)

    def __le__(self, other: Any) -> PTree:
        if isinstance(other, Column):
            return rows_above(other, self, or_equal=True)
        return rows_in_range(self, high=code_range(self, other)[1])

    def __lt__(self, other: Any) -> PTree:
        if isinstance(other, Column):
            return rows_above(other, self, or_equal=False)
        return rows_in_range(self, high=code_range(self, other)[0] - 1)

    def __eq__(self, other: Any) -> PTree:  # type: ignore[override]
        if isinstance(other, Column):
            return (self >= other) ^ (self > other)
        if self.coding.name == "date":  # a period is one range of codes, however many it has
            return self.between(other, other)
        return self.isin([other])

    def __ne__(self, other: Any) -> PTree:  # type: ignore[override]
        rows = self.present & other.present if isinstance(other, Column) else self.present
        unequal: PTree = rows ^ (self == other)
        return unequal

    __hash__ = None  # type: ignore[assignment]
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to these comparisons

    def between(self, low: Any, high: Any) -> PTree:
        """Select the rows whose value lies in a range, with both ends included.

        Args:
            low: The lowest value to select, or a column of them.
            high: The highest value to select, or a column of them.

        Returns:
            The tree of those rows.

        Examples:
            >>> ptree.Column([10, 5, 6, 7]).between(6, 9).to_indices()
            array([2, 3])
        """
        if isinstance(low, Column) or isinstance(high, Column):
            inside: PTree = (self >= low) & (self <= high)
            return inside
        return rows_in_range(self, code_range(self, low)[0], code_range(self, high)[1])

    def isin(self, values: Iterable[Any]) -> PTree:
        """Select the rows that have one of several values.

        Args:
            values: The values to look for.

        Returns:
            The tree of those rows.

        Examples:
            >>> ptree.Column(["crop", "water", "town"]).isin(["crop", "town"]).to_indices()
            array([0, 2])
        """
        if isinstance(values, str):
            raise TypeError(f"isin takes a list of values, such as [{values!r}]")
        return operations.among(self.slices, self.present, codes_of(self.coding, as_series(values)))

    def count(self, where: PTree | None = None) -> int:
        """Count the values that are not missing.

        Args:
            where: The rows to look at. The default is all of them.

        Returns:
            The number of those rows that have a value.

        Examples:
            >>> ptree.Column([1, None, 3]).count()
            2
        """
        return deferred_present_rows(self, where).count()

    def sum(self, where: PTree | None = None) -> int | float:
        """Add up the values. For integers and decimals, no rounding error builds up.

        Args:
            where: The rows to include. The default is all of them.

        Returns:
            The sum, which is 0 if there are no values.

        Examples:
            >>> ptree.Column([0.1, 0.2]).sum()
            0.3
        """
        _, total = count_and_sum(self, where)
        return as_column_number(self, total)

    def mean(self, where: PTree | None = None) -> float | None:
        """Compute the arithmetic mean.

        Args:
            where: The rows to include. The default is all of them.

        Returns:
            The mean, or None if there are no values.

        Examples:
            >>> ptree.Column([1, None, 4]).mean()
            2.5
        """
        count, total = count_and_sum(self, where)
        return float(total / count) if count else None

    def var(self, where: PTree | None = None, ddof: int = 0) -> float | None:
        """Compute the variance.

        Args:
            where: The rows to include. The default is all of them.
            ddof: The sum of squared deviations is divided by the count less this number.

        Returns:
            The variance, or None if there are no more than `ddof` values.

        Examples:
            >>> ptree.Column([1, 2, 3]).var(ddof=1)
            1.0
        """
        return variance(self, present_rows(self, where), ddof)

    def min(self, where: PTree | None = None) -> Any:
        """Find the lowest value.

        Args:
            where: The rows to include. The default is all of them.

        Returns:
            The lowest value, or None if there are no values.

        Examples:
            >>> ptree.Column(["pear", "apple"]).min()
            'apple'
        """
        return self.quantile(0, where)

    def max(self, where: PTree | None = None) -> Any:
        """Find the highest value.

        Args:
            where: The rows to include. The default is all of them.

        Returns:
            The highest value, or None if there are no values.

        Examples:
            >>> ptree.Column([3, 9, 4]).max()
            9
        """
        return self.quantile(1, where)

    def median(self, where: PTree | None = None) -> Any:
        """Find the median, which is `quantile(0.5)`.

        Args:
            where: The rows to include. The default is all of them.

        Returns:
            The median, or None if there are no values.

        Examples:
            >>> ptree.Column([1, 2, 3, 10]).median()
            2.5
        """
        return self.quantile(0.5, where)

    def quantile(self, q: Any, where: PTree | None = None) -> Any:
        """Find a quantile, interpolating linearly between two rows as NumPy does.

        Text and dates cannot be interpolated, so they give the lower of the two values.

        Args:
            q: A number from 0 to 1, or a sequence of them.
            where: The rows to include. The default is all of them.

        Returns:
            The quantile, or None if there are no values. A sequence gives an array of them.

        Examples:
            >>> ptree.Column([0, 10, 20]).quantile([0.25, 1])
            array([ 5, 20])
        """
        rows = present_rows(self, where)
        if isinstance(q, Iterable) and not isinstance(q, str):
            return np.array([self.quantile(each, rows) for each in q])
        return quantile_of(self, rows, q)

    def top_k(self, k: int, where: PTree | None = None) -> PTree:
        """Select the rows with the largest values.

        Args:
            k: How many rows to select.
            where: The rows to choose from. The default is all of them.

        Returns:
            The tree of the `k` rows with the largest values, and of all that tie with the last.

        Examples:
            >>> ptree.Column([5, 9, 1, 5]).top_k(2).to_indices()
            array([0, 1, 3])
        """
        rows = present_rows(self, where)
        if check_whole(k, "k", 0) >= rows.count():
            return rows
        n_codes = 1 << len(self.slices)
        cutoff = operations.code_at(self.slices, rows, rows.count() - k)[0] if k else n_codes
        return operations.within(self.slices, rows, [(cutoff, n_codes - 1)])

    def value_counts(self, where: PTree | None = None) -> pl.DataFrame:
        """Count the rows that have each distinct value.

        Args:
            where: The rows to include. The default is all of them.

        Returns:
            A Polars frame with the columns `value` and `count`, sorted ascending by value.
                If rows are missing, they are counted last, under null.

        Examples:
            >>> ptree.Column(["b", "a", None, "b"]).value_counts().rows()
            [('a', 1), ('b', 2), (None, 1)]
        """
        return GroupBy({"value": self}, ["value"]).count(where=where)

    def dot(self, other: Column, where: PTree | None = None) -> int | float:
        """Compute the dot product with another column.

        Args:
            other: A column of numbers with as many rows.
            where: The rows to include. The default is all of them.

        Returns:
            The sum of products over the rows in which both columns have a value.

        Examples:
            >>> ptree.Column([1, 2, None]).dot(ptree.Column([3, 4, 5]))
            11
        """
        return dot_product(self, other, self._shared_rows(other, where))

    def pair_sums(self, other: Column, where: PTree | None = None) -> Sums[int | float]:
        """Compute the sums from which the correlation with another column follows.

        Args:
            other: A column of numbers with as many rows.
            where: The rows to include. The default is all of them.

        Returns:
            The six `Sums` over the rows in which both columns have a value.

        Examples:
            >>> ptree.Column([1, 2, None]).pair_sums(ptree.Column([3, 4, 5]))
            Sums(n=2, x=3, y=7, xx=5, yy=25, xy=11)
        """
        rows = self._shared_rows(other, where)
        xx, yy = self.dot(self, rows), other.dot(other, rows)
        return Sums(rows.count(), self.sum(rows), other.sum(rows), xx, yy, self.dot(other, rows))

    def _shared_rows(self, other: Any, where: PTree | None) -> PTree:
        rows = present_rows(self, where)
        if not isinstance(other, Column):
            raise TypeError(f"expected a Column, not {type(other).__name__}")
        return rows & other.present
