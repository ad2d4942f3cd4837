"""Find the separator and the header of delimited text, from its first rows.

Every kind of file goes through `sniff`. What differs between the kinds is held in a `Shape`: a row
of words is the header of a table, for example, but is data in an event log unless its words are the
usual names of columns.
"""

import re
from collections.abc import Callable, Mapping
from enum import IntEnum, auto
from itertools import dropwhile, islice, takewhile, zip_longest
from statistics import mode
from typing import NamedTuple

from ptree.readers.delimited import Row, filled, split_rows
from ptree.readers.values import NO_VALUE, NUMBER

# A tie goes to the earlier separator. A space stands for any run of spaces and tabs.
_MARKS = ("::", "\t", ";", ",", "|")
_SEPARATORS = (*_MARKS, " ")
_MARK = re.compile("|".join(map(re.escape, _MARKS)))
_QUOTED = re.compile(r'"[^"\n]*"|(?<![^\n\t;,|:])"[^"]*"(?=[\n\t;,|:])')
_LINE_PADDING = " \t;,|"
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 1 << 20


class Evidence(IntEnum):
    """How much a row looks like a header, from the least to the most.

    A *sign* of a header is a word above a column of numbers, or the usual name of a column.
    """

    NO_WORDS = auto()
    LIKE_DATA = auto()  # no sign, and the row has a number or a value that recurs below it
    ONLY_WORDS = auto()  # no sign
    SIGN_AND_NUMBER = auto()
    ONE_SIGN = auto()
    SEVERAL_SIGNS = auto()
    NAMES = auto()  # the row names every column that the reader needs


class Layout(NamedTuple):
    """How a file is laid out. A Parquet file has only a width and a header."""

    width: int
    header: list[str]  # empty if the file has none
    separator: str
    above: list[Row]  # any titles, and then the header
    sample: list[Row]  # the first rows of data

    def columns(self) -> dict[str, int]:
        """Return every column's name and index. One with no name is called by its position."""
        given = self.header or [""] * self.width
        names = [name or f"column {at + 1}" for at, name in enumerate(given[: self.width])]
        if len(set(names)) < len(names):
            raise ValueError(f"two columns are named {mode(names)!r}")
        return {name: at for at, name in enumerate(names if self.separator else given)}


class Shape(NamedTuple):
    """What a reader expects of a file. The defaults suit a table of any kind.

    Attributes:
        choose: Takes the layout, and returns the name and the index of each column to read.
        separator: The separator, if the user named it.
        header: Whether there is a header, if the user said so.
        needed: The roles, such as "user", that a header must name. If there are none, the file
            may have a single column.
        find_roles: Gives the roles that a row's fields name.
        header_within: How many rows to search for a header that names the needed roles. The rows
            down to the first of full width are always searched.
        doubt: A first row with more evidence than this is a header, and one with less is data.
            With just this much, the file is refused with `advice`. `Evidence.NAMES` means that
            only the needed names make a header. Otherwise, where there are needed names, a row of
            other words is in doubt too.
        advice: How the user can settle whether there is a header.
        ragged_advice: Takes rows that differ in width and have no header, and says what to do.
        is_ragged: Whether rows may differ in width.
        starts_with_id: Whether each ragged row is an id and then free text, which has spaces.
        kinds: The columns that are worth trying on the native parsers: "i" for whole numbers,
            "f" for decimals, and "t" for epochs or dates.
        other_kind: The same for all the other columns. By default, they are read as text.
    """

    choose: Callable[[Layout], dict[str, int]] = Layout.columns
    separator: str | None = None
    header: bool | None = None
    needed: frozenset[str] = frozenset()
    find_roles: Callable[[list[str]], set[str]] = lambda fields: set()
    header_within: int = 0
    doubt: Evidence = Evidence.LIKE_DATA
    advice: str = "Say header=True or header=False"
    ragged_advice: Callable[[list[Row]], str] = lambda rows: (
        "read_baskets reads a basket a line, and a table of one column needs another separator="
    )
    is_ragged: bool = False
    starts_with_id: bool = False
    kinds: Mapping[str, str] = {}
    other_kind: str = ""

    def is_named(self, row: Row) -> bool:
        """Tell whether a row names every needed role."""
        may_be_header = bool(self.needed) and filled(row.fields) > 1
        return may_be_header and self.needed <= self.find_roles(row.fields)


def sniff(text: str, shape: Shape) -> Layout:
    """Return the layout of a file that starts with `text`, or raise ValueError if it is unclear."""
    separator, rows = _separator_and_sample(text, shape)
    start = _find_header(rows, shape)
    above, sample = rows[:start], rows[start:]
    header = above[-1].fields if above else []
    if not header and shape.starts_with_id:
        sample = list(dropwhile(_is_title, rows)) or rows
    # The rows give the width, because some programs end only them, or only the header, with a
    # separator.
    width = len(sample[0].fields) if sample else len(header)
    if shape.is_ragged:
        width = max(filled(header), min(len(row.fields) for row in above[-1:] + sample))
    elif not header:
        _refuse_ragged(rows, shape)
    elif sample and (width < filled(header) or filled(sample[0].fields) > len(header)):
        raise ValueError(f"line {sample[0].line} has {width} field(s), not {len(header)}")
    return Layout(width, header, separator, above, sample)


def _sample(text: str, separator: str) -> list[Row]:
    early = takewhile(lambda row: row.start <= _SAMPLE_CHARACTERS, split_rows(text, separator))
    if rows := list(islice(early, _SAMPLE_ROWS)):
        return rows
    raise ValueError("the file has no rows")


def _usual_width(rows: list[Row]) -> int:
    return mode(len(row.fields) for row in reversed(rows))  # in a tie, a title loses


def _is_title(row: Row) -> bool:
    return filled(row.fields) == 1 and not row.fields[0].isdecimal()


def _refuse_ragged(rows: list[Row], shape: Shape) -> None:
    """Without a header to mark where the data starts, a title cannot be told from a bad row."""
    first = rows[0]
    for row in rows:
        if len(row.fields) != len(first.fields) or (_is_title(first) and filled(row.fields) > 1):
            raise ValueError(
                f"line {row.line} has {len(row.fields)} field(s) but line {first.line} has "
                f"{1 if _is_title(first) else len(first.fields)}: without a header, ragged rows "
                f"and titles are not read ({shape.ragged_advice(rows)})"
            )


def _separator_and_sample(text: str, shape: Shape) -> tuple[str, list[Row]]:
    if shape.separator or shape.is_ragged:
        separator = shape.separator or _commonest_separator(text, shape)
        return separator, _sample(text, separator)
    best, best_rows = _SEPARATORS[0], None
    best_score: tuple[bool, ...] = ()
    for separator in _SEPARATORS:
        # A search for one character is far quicker than one for `::`.
        if separator[0] in text or (separator == " " and "\t" in text):
            rows = _sample(text, separator)
            if any(score := _score(rows, separator, shape)) and score > best_score:
                best, best_rows, best_score = separator, rows, score
            if all(score):
                break
    return best, best_rows or _sample(text, best)


def _score(rows: list[Row], separator: str, shape: Shape) -> tuple[bool, ...]:
    """Return the tests that a separator passes, with the most telling first."""
    width = _usual_width(rows)
    even = [row for row in rows if len(row.fields) == width > 1]
    is_even = 2 * len(even) > len(rows)
    starts_even = is_even and len(rows[0].fields) == width
    if not shape.needed:
        # If every separator fails, the first is taken, and a single column of text stays whole.
        may_be_prose = not starts_even or not any(map(NUMBER.fullmatch, rows[-1].fields))
        return (False, False) if separator == " " and may_be_prose else (is_even, starts_even)
    # Ids seldom hold another separator, and the third field is most often a rating.
    words = (" ".join(f for f in row.fields if not NUMBER.fullmatch(f)) for row in even)
    without_marks = sum(set(_MARK.findall(text)) <= {separator} for text in words)
    with_rating = sum(width > 2 and bool(NUMBER.fullmatch(row.fields[2])) for row in even)
    return (
        any(map(shape.is_named, even[: shape.header_within])),
        is_even,
        2 * without_marks > len(rows),
        2 * with_rating > len(rows),
        any(len(row.fields) > 1 for row in rows),
    )


def _commonest_separator(text: str, shape: Shape) -> str:
    """Ragged rows have no width to go by, so take the separator that splits the most lines."""
    if not shape.starts_with_id and (plain := _only_separator(text)):
        return plain
    if shape.starts_with_id:
        text = text[: _SAMPLE_CHARACTERS // 16]
        for mark in _MARKS:  # a header settles it, wherever that puts the id
            if any(map(shape.is_named, islice(split_rows(text, mark), 1))):
                return mark
    lines = [line.strip(_LINE_PADDING) for line in _QUOTED.sub("x", text).split("\n")]
    if shape.starts_with_id:  # an id holds no mark, though the text after it may
        lines = [first[0] for line in lines if (first := _MARK.search(line))]
    uses = {mark: sum(mark in line for line in lines) for mark in _MARKS}
    mark = max(uses, key=uses.__getitem__)
    if not uses[mark]:
        return mark if shape.starts_with_id else " "
    if uses[mark] < sum(" " in line and mark not in line for line in lines):
        line = 1 + next(at for at, line in enumerate(lines) if mark in line)
        raise ValueError(
            f"line {line} has {mark!r}, but most lines have spaces between their items: "
            "correct it, or choose with separator="
        )
    return mark


def _only_separator(text: str) -> str | None:
    """Return the separator if the text has no rival to it, which spares a look at every line."""
    marks = [mark for mark in _MARKS if mark[0] in text and mark in text]
    if not marks or (marks == ["\t"] and re.fullmatch(r"[\d\s]*", text)):
        return " "
    if len(marks) > 1 or " " in text or '"' in text:
        return None
    lines = text[: _SAMPLE_CHARACTERS // 16].split("\n")
    return marks[0] if any(marks[0] in line.strip(_LINE_PADDING) for line in lines) else None


def _find_header(rows: list[Row], shape: Shape) -> int:
    """Count the rows down to the header, and the header itself. It is 0 if there is no header."""
    if shape.header is False:
        return 0
    width = mode(filled(row.fields) for row in reversed(rows))
    full = [at for at, row in enumerate(rows) if filled(row.fields) >= width]
    has_columns = _usual_width(rows) > 1
    top = next((at for at, row in enumerate(rows) if has_columns and filled(row.fields) > 1), 0)
    # A title such as "User item ratings" has the names too, so the full rows are tried first.
    searched = rows[: max(top + 1, full[0] + 1, shape.header_within)]
    for at in sorted(range(len(searched)), key=lambda at: at not in full):
        if shape.is_named(rows[at]):
            return at + 1
    needs_names = shape.doubt == Evidence.NAMES
    if not needs_names and _weigh(rows[full[0] :], shape) == Evidence.SEVERAL_SIGNS:
        return full[0] + 1
    # With less evidence than that, only rows of one field are safely taken for titles.
    evidence = Evidence.NAMES if shape.header else _weigh(rows[top:], shape)
    may_be_names = evidence == Evidence.ONLY_WORDS and shape.needed and not needs_names
    if evidence == shape.doubt or (may_be_names and not _has_code(rows[top:])):
        fields, line, _ = rows[top]
        raise ValueError(f"is line {line}, {fields[:5]}, a header? {shape.advice}")
    return top + 1 if evidence > shape.doubt else 0


def _has_code(rows: list[Row]) -> bool:
    """Tell whether the first row has an id such as `B0019`, `a@b.org`, or `u1` above `u2`."""
    for first, *below in zip(*(row.fields for row in rows), strict=False):
        stem, digits = re.subn(r"\d", "", first)
        if (
            digits > 2
            or "@" in first[1:]
            or (digits and any(stem == re.sub(r"\d", "", each) for each in below))
        ):
            return True
    return False


def _weigh(rows: list[Row], shape: Shape) -> Evidence:
    """Weigh the evidence that the first row is the header of the others."""
    columns = zip_longest(*(row.fields for row in rows), fillvalue="")
    below = [(name, list(filter(None, values))) for name, *values in columns if name]
    below_words = [
        values for name, values in below if not (NUMBER.fullmatch(name) or re.match(NO_VALUE, name))
    ]
    if not below_words:
        return Evidence.NO_WORDS
    signs = sum(bool(values) and all(map(NUMBER.fullmatch, values)) for values in below_words)
    signs += len(shape.find_roles(rows[0].fields))
    if not signs:
        is_like_data = len(below_words) < len(below) or any(name in each for name, each in below)
        return Evidence.LIKE_DATA if is_like_data else Evidence.ONLY_WORDS
    if any(map(NUMBER.fullmatch, rows[0].fields)):
        return Evidence.SIGN_AND_NUMBER
    return Evidence.ONE_SIGN if signs == 1 else Evidence.SEVERAL_SIGNS
