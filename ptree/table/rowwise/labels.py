"""The `dt` and `str` of a column, which work on its distinct labels and not on its rows."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, Generic

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.bsi import operations
from ptree.encoding.encodings import Categories
from ptree.parallel.fork import check_polars_threads
from ptree.table.rowwise.computed import Computed
from ptree.table.sliced import SlicedColumn
from ptree.tree._ptree import PTree, in_order

MAX_PATTERN_LENGTH, MAX_REPEATS = 500, 200
_MAX_RANGES = 48  # with more ranges of codes than this, decoding beats searching the slices
_INTERVAL = re.compile(r"([1-9]\d{0,5})(y|q|mo|w|d|h|m|s)")
# Each interval as a number of one of NumPy's units.
_UNITS = {"y": (12, "M"), "q": (3, "M"), "mo": (1, "M"), "w": (7, "D"), "d": (1, "D")}
_FIRST_MONDAY = 4  # 5 January 1970, in days
_SPECIAL = frozenset(r"\.^$*+?()[]{}|")


class AccessorError(TypeError, AttributeError):
    """A column has the wrong type. It is also an AttributeError, so that `hasattr` can ask."""


class _Labels(Generic[Computed]):
    """A column of labels, and what is common to working on them."""

    def __init__(self, column: Computed, kind: str, complaint: str) -> None:
        if not isinstance(column.coding, Categories) or column.coding.name != kind:
            raise AccessorError(f"{complaint}, not of {column.coding.name} values")
        self._column, self._labels = column, column.coding.labels

    def _relabeled(self, values: Any) -> Computed:
        """Return the column that has `values[i]` wherever this one has label i."""
        column, new = self._column, SlicedColumn(values)
        if not len(new):  # every row is missing
            return column.derived(new.coding, (), column.present)
        table = operations.to_codes(new.slices, new.present)
        slices = operations.recoded(column.slices, len(column), table.take, len(new.slices))
        if column.present.count() < len(column):
            slices = tuple(tree & in_order(column.present, None) for tree in slices)
        return column.derived(new.coding, slices, column.present)

    def _rows(self, is_chosen: Any) -> PTree:
        """Return the rows whose label is chosen."""
        column, chosen = self._column, np.asarray(is_chosen, bool)
        edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
        if len(edges) > _MAX_RANGES:
            return operations.among(
                column.slices, column.present, np.flatnonzero(chosen).astype("u8")
            )
        ranges = [(start, stop - 1) for start, stop in edges.tolist()]
        return operations.within(column.slices, column.present, ranges)


class Dates(_Labels[Computed]):
    """The parts of a column of dates or times, as `column.dt`. Times with a zone are in UTC.

    Examples:
        >>> when = ptree.Column(np.array(["2011-11-30T14:05", "2012-01-02T09:00"], "M8[m]"))
        >>> when.dt.month.to_numpy(), (when.dt.hour < 12).to_indices()
        (array([11,  1]), array([1]))
    """

    def __init__(self, column: Computed) -> None:
        super().__init__(column, "date", "dt needs a column of dates")

    @property
    def year(self) -> Computed:
        """The year."""
        return self._relabeled(self._count("Y") + 1970)

    @property
    def quarter(self) -> Computed:
        """The quarter of the year, from 1 to 4."""
        return self._relabeled(self._count("M") % 12 // 3 + 1)

    @property
    def month(self) -> Computed:
        """The month, from 1 to 12."""
        return self._relabeled(self._count("M") % 12 + 1)

    @property
    def week(self) -> Computed:
        """The ISO week of the year, from 1 to 53."""
        days = self._count("D")
        thursdays = (days - (days - _FIRST_MONDAY) % 7 + 3).astype("M8[D]")
        return self._relabeled(_days_into(thursdays, "Y") // 7 + 1)

    @property
    def day(self) -> Computed:
        """The day of the month, from 1 to 31."""
        return self._relabeled(_days_into(self._labels, "M") + 1)

    @property
    def weekday(self) -> Computed:
        """The day of the week, from 1 for Monday to 7 for Sunday."""
        return self._relabeled((self._count("D") - _FIRST_MONDAY) % 7 + 1)

    @property
    def ordinal_day(self) -> Computed:
        """The day of the year, from 1 to 366."""
        return self._relabeled(_days_into(self._labels, "Y") + 1)

    @property
    def hour(self) -> Computed:
        """The hour, from 0 to 23."""
        return self._relabeled(self._count("h") % 24)

    @property
    def minute(self) -> Computed:
        """The minute, from 0 to 59."""
        return self._relabeled(self._count("m") % 60)

    @property
    def second(self) -> Computed:
        """The second, from 0 to 59."""
        return self._relabeled(self._count("s") % 60)

    @property
    def date(self) -> Computed:
        """The date, without the time of day."""
        return self.truncate("1d")

    def truncate(self, every: str) -> Computed:
        """Move each time back to the start of its interval.

        Args:
            every: A whole number and one of the units y, q, mo, w, d, h, m and s, such as "15m".
                Intervals are counted from 1970, and weeks start on Monday.

        Returns:
            A column of dates, or of times if the unit is less than a day.

        Examples:
            >>> when = ptree.Column(np.array(["2011-11-30", "2012-01-02"], "M8[D]"))
            >>> when.dt.truncate("1mo").to_numpy()
            array(['2011-11-01', '2012-01-01'], dtype='datetime64[D]')
        """
        if not (match := isinstance(every, str) and _INTERVAL.fullmatch(every)):
            raise ValueError(
                f"every must be a number and one of y, q, mo, w, d, h, m and s, not {every!r}"
            )
        length, unit = _UNITS.get(match[2], (1, match[2]))
        counts = self._count(unit)
        counts -= (counts - _FIRST_MONDAY * (match[2] == "w")) % (length * int(match[1]))
        starts = counts.astype(f"M8[{unit}]")
        return self._relabeled(starts.astype("M8[D]" if unit in "MD" else "M8[s]"))

    def _count(self, unit: str) -> Array:
        """Return the whole number of units from 1970 to each label."""
        return self._labels.astype(f"M8[{unit}]").astype(np.int64)


def _days_into(times: Array, period: str) -> Array:
    days: Array = times.astype("M8[D]") - times.astype(f"M8[{period}]")
    return days.astype(np.int64)


class Texts(_Labels[Computed]):
    """Matching and changing a column of text, as `column.str`. A missing row matches nothing."""

    def __init__(self, column: Computed) -> None:
        super().__init__(column, "category", "str needs a column of text")

    def contains(self, pattern: str, *, literal: bool = False, case: bool = True) -> PTree:
        """Select the rows in which a pattern occurs.

        Args:
            pattern: A regular expression as Polars reads it, without look-around or
                back-references. It may have 500 characters and 200 counted repeats.
            literal: Whether the pattern is plain text instead.
            case: Whether capital and small letters differ.

        Returns:
            The tree of those rows.

        Examples:
            >>> ptree.Column(["RED MUG", "cup", "TRAY"]).str.contains("MUG|CUP", case=False).count()
            2
        """
        if literal or _SPECIAL.isdisjoint(_checked_text(pattern)):
            return self._matching(str.__contains__, pattern, case)
        return self._rows(_search(self._labels.tolist(), pattern, case))

    def starts_with(self, prefix: str, *, case: bool = True) -> PTree:
        """Select the rows that start with some plain text.

        Args:
            prefix: The text.
            case: Whether capital and small letters differ.

        Returns:
            The tree of those rows.

        Examples:
            >>> ptree.Column(["C536379", "536380"]).str.starts_with("C").to_indices()
            array([0])
        """
        return self._matching(str.startswith, prefix, case)

    def ends_with(self, suffix: str, *, case: bool = True) -> PTree:
        """Select the rows that end with some plain text.

        Args:
            suffix: The text.
            case: Whether capital and small letters differ.

        Returns:
            The tree of those rows.

        Examples:
            >>> ptree.Column(["MUG TREE", "RED MUG"]).str.ends_with("MUG").to_indices()
            array([1])
        """
        return self._matching(str.endswith, suffix, case)

    def len_chars(self) -> Computed:
        """Return the number of characters in each text."""
        return self._relabeled(np.fromiter(map(len, self._labels), np.int64))

    def to_lowercase(self) -> Computed:
        """Return the text in small letters."""
        return self._changed(str.lower)

    def to_uppercase(self) -> Computed:
        """Return the text in capital letters."""
        return self._changed(str.upper)

    def strip_chars(self) -> Computed:
        """Return the text without white space at either end."""
        return self._changed(str.strip)

    def slice(self, offset: int, length: int | None = None) -> Computed:
        """Take a part of each text.

        Args:
            offset: The position of its first character. A negative one counts from the end.
            length: The most characters to take. The default is all the rest.

        Returns:
            A column of text.

        Examples:
            >>> ptree.Column(["SW1A 1AA", "SW9 8JX"]).str.slice(0, 2).value_counts().rows()
            [('SW', 2)]
        """
        start = check_whole(offset, "offset", -(2**63))
        stop = None if length is None else check_whole(length, "length", 0)
        return self._changed(lambda label: label[start:][:stop])

    def _changed(self, change: Callable[[str], str]) -> Computed:
        if not len(self._labels):
            return self._column
        return self._relabeled([change(label) for label in self._labels.tolist()])

    def _matching(self, test: Callable[[str, str], bool], text: str, case: bool) -> PTree:
        text, labels = _checked_text(text), self._labels.tolist()
        if not case:
            text, labels = text.casefold(), map(str.casefold, labels)
        return self._rows([test(label, text) for label in labels])


def _checked_text(text: Any) -> str:
    if not isinstance(text, str):
        raise TypeError(f"expected text to look for, not {text!r}")
    return text


def _search(labels: list[str], pattern: str, case: bool) -> Array:
    """Search with Polars, which never backtracks: its time is at most text times pattern."""
    if len(pattern) > MAX_PATTERN_LENGTH or _repeats(pattern) > MAX_REPEATS:
        raise ValueError(
            f"a regular expression may have {MAX_PATTERN_LENGTH} characters "
            f"and {MAX_REPEATS} counted repeats at most"
        )
    import polars as pl

    check_polars_threads()
    try:
        found = pl.Series(labels, dtype=pl.String).str.contains(("" if case else "(?i)") + pattern)
    except pl.exceptions.ComputeError:
        raise ValueError(
            f"cannot read the regular expression {pattern!r}: for plain text, pass literal=True"
        ) from None
    return found.to_numpy()


def _repeats(pattern: str) -> float:
    """Bound the copies that counts such as {2,5} ask for. They multiply if they may be nested."""
    if "{" in pattern and re.search(r"\(\?[a-zA-Z-]*x", pattern):  # comments could hide a count
        return math.inf
    counts = [
        max(1, *map(int, re.findall(r"\d+", count) or "1"))
        for count in re.findall(r"\{[\d,\s]+\}", pattern)
    ]
    return math.prod(counts) if re.search(r"[)}*+?]\{", pattern) else sum(counts)
