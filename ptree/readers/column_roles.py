"""Work out a rating file's separator, header and columns from its first rows."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import islice
from statistics import mode
from typing import NamedTuple, TypeAlias

from ptree.readers.dates import DATE
from ptree.readers.delimited import MARKS, Row, filled, split_rows
from ptree.readers.numbers import NUMBER

Column: TypeAlias = str | int | None  # a name, a position from 1, False for none, None to find it
Options: TypeAlias = Mapping[str, Column]

_SEPARATORS = (*MARKS, " ")
_USERS = (
    "user|customer|client|buyer|shopper|member|visitor|reviewer|rater|reader|person|account|cust|u"
)
_ITEMS = "item|product|movie|film|book|article|song|track|artist|game|anime|business|i"
_NAMES = {  # for each role: the best names, then those that serve in their absence
    "user": (f"({_USERS})id", f"({_USERS})(name|no|number)?"),
    "item": (f"({_ITEMS})id|asin|isbn|sku|stockcode", f"({_ITEMS})(name|title|no|number)?|title"),
    "rating": (f"({_USERS}|{_ITEMS}|star)?ratings?", "score|stars?|overall|grade|vote|rate"),
    "time": ("timestamp|datetime|unix(review)?time|ts", "(rating|review|order)?(time|date)"),
}
_TITLES = f"({_ITEMS})?(title|name|description)|{_ITEMS}"
_TIME = re.compile(rf"\d{{8,}}(\.\d*)?$|{DATE.pattern}")


class Layout(NamedTuple):
    separator: str
    width: int
    columns: dict[str, int]  # role -> index of its field
    header: list[str]  # empty if the file has none
    first: Row


def match_columns(
    names: Sequence[str],
    *,
    user: Column = None,
    item: Column = None,
    rating: Column = None,
    time: Column = None,
) -> dict[str, str]:
    """Map user, item and, where there are such columns, rating and time to one of `names`.

    An option gives a column's name or its position from 1; False says there is no such column.
    The other roles are found by their usual names, in any case, spacing and order.
    """
    options = {"user": user, "item": item, "rating": rating, "time": time}
    return {role: names[index] for role, index in _by_name(names, options).items()}


def find_column(names: Sequence[str], role: str) -> str | None:
    """Return the first name that suits a role best. In a table about it alone, `id` does."""
    if role == "title":
        found = _matching(names, "title") or _matching(names, _TITLES)
        return names[found[0]] if found else None
    found = _candidates(names, role)
    if not any(re.fullmatch(_NAMES[role][0], _key(names[index])) for index in found):
        found = _candidates(names, role, role) or _candidates(names, role, "id") or found
        if [_key(names[index]) for index in found] in ([], ["title"]):
            found = ids if len(ids := _matching(names, ".*id")) == 1 else found
    return names[found[0]] if found else None


def find_layout(text: str, options: Options) -> Layout:
    """Return the layout of a file's text, or raise ValueError rather than guess."""
    head = text[: text.find("\n", 1 << 18) + 1 or None]
    samples = {each: list(islice(split_rows(head, each), 100)) for each in _SEPARATORS}
    if not all(samples.values()):
        raise ValueError("the file has no rows")
    separator = max(samples, key=lambda each: _fit(samples[each], each, options))
    rows = samples[separator]
    at = _find_header(rows, options)
    if at is None:
        return Layout(separator, len(rows[0].fields), _by_position(rows, options), [], rows[0])
    if at + 1 == len(rows):
        raise ValueError("the file has a header but no rows")
    header, first = rows[at].fields, rows[at + 1]
    for row in rows[:at]:
        if filled(row.fields) == filled(header) and all(row.fields[: filled(header)]):
            raise ValueError(f"line {row.line} looks like data, but is above the header")
    # Some programs end only the header, or only the rows, with a separator.
    width = len(first.fields)
    if width < filled(header) or filled(first.fields) > len(header):
        raise ValueError(f"line {first.line} has {width} field(s), not {len(header)}")
    return Layout(separator, width, _by_name(header[:width], options), header, first)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _candidates(names: Sequence[str], role: str, option: Column = None) -> list[int]:
    """Return the indices of the names that suit a role best."""
    if option in names:
        return [index for index, name in enumerate(names) if name == option]
    for pattern in [_key(option)] if isinstance(option, str) else _NAMES[role]:
        if found := _matching(names, pattern):
            return found
    return []


def _matching(names: Sequence[str], pattern: str) -> list[int]:
    return [index for index, name in enumerate(names) if re.fullmatch(pattern, _key(name))]


def _named_roles(row: Row, options: Options) -> set[str]:
    names = [field for field in row.fields if not NUMBER.fullmatch(field)]
    return {role for role, option in options.items() if _candidates(names, role, option)}


def _fit(rows: list[Row], separator: str, options: Options) -> tuple[bool, ...]:
    """Score a separator: it gives a header, even rows, no stray separators, a numeric third."""
    width = mode(len(row.fields) for row in reversed(rows))
    even = [row for row in rows if len(row.fields) == width > 1]
    others = [each for each in MARKS if each != separator]
    words = [" ".join(f for f in row.fields if not NUMBER.fullmatch(f)) for row in even]
    clean = sum(not any(each in text for each in others) for text in words)
    rated = sum(width > 2 and bool(NUMBER.fullmatch(row.fields[2])) for row in even)
    return (
        any(_named_roles(row, options) >= {"user", "item"} for row in even),
        *(2 * count > len(rows) for count in (len(even), clean, rated)),
        any(len(row.fields) > 1 for row in rows),
    )


def _find_header(rows: list[Row], options: Options) -> int | None:
    width = mode(filled(row.fields) for row in reversed(rows))
    wide = [at for at, row in enumerate(rows) if filled(row.fields) >= width]
    for at in [*wide, *range(len(rows))]:
        if _named_roles(rows[at], options) >= {"user", "item"}:
            _check_not_rated(rows[at], options)
            return at
    # Otherwise each known name, and each word over a column of numbers, is a sign of a header.
    top, *below = (rows[at] for at in wide)
    if any(NUMBER.fullmatch(field) for field in top.fields):
        return None
    columns = zip(*(row.fields[:width] for row in below), strict=True)
    numeric = [i for i, column in enumerate(columns) if all(map(NUMBER.fullmatch, column))]
    signs = len(_named_roles(top, options)) + sum(bool(top.fields[i]) for i in numeric)
    if signs == 1:
        raise ValueError(
            f"is line {top.line}, {top.fields}, a header? If so, give its names with user= and "
            "item=; if not, add a header"
        )
    return wide[0] if signs else None


def _check_not_rated(header: Row, options: Options) -> None:
    """The first row of a file with no header may be a user called "user" who rated "book"."""
    is_rated = filled(header.fields) > 2 and NUMBER.fullmatch(header.fields[2])
    if (
        is_rated
        and options["rating"] is not False
        and "rating" not in _named_roles(header, options)
    ):
        raise ValueError(
            f"is line {header.line}, {header.fields}, a header? If not, add one; if so, name its "
            "rating column in words, or pass rating=False"
        )


def _chosen(names: Sequence[str], options: Options) -> dict[str, int]:
    """Return the columns that the options ask for."""
    columns: dict[str, int] = {}
    for role, option in options.items():
        if option is None or option is False:
            continue
        found = _candidates(names, role, option) if isinstance(option, str) else []
        if not found and str(option).isdecimal() and 1 <= int(option) <= len(names):
            found = [int(option) - 1]
        if len(found) != 1:
            raise ValueError(f"{role}={option!r} must name one of the columns {list(names)}")
        if found[0] in columns.values():
            raise ValueError(f"{role}={option!r} names a column that another option has taken")
        columns[role] = found[0]
    return columns


def _by_name(names: Sequence[str], options: Options) -> dict[str, int]:
    columns = _chosen(names, options)
    for role in _NAMES:
        free = ["" if index in columns.values() else name for index, name in enumerate(names)]
        found = _candidates(free, role) if options[role] is None else []
        if len(found) > 1:
            rivals = " or ".join(repr(names[index]) for index in found)
            raise ValueError(f"the {role} column could be {rivals}: choose with {role}=")
        if found:
            columns[role] = found[0]
        if role in ("user", "item") and role not in columns:
            raise ValueError(f"no {role} column among {list(names)}: name it with {role}=")
    if "rating" not in columns and options["rating"] is None:
        for index, name in enumerate(names):
            if index not in columns.values() and _resembles_rating(name):
                raise ValueError(
                    f"is {name!r} the rating column? Pass rating={name!r}, or rating=False if not"
                )
    return {role: columns[role] for role in _NAMES if role in columns}


def _resembles_rating(name: str) -> bool:
    """Catch `rting` and `avg_score`, which would otherwise make a file a purchase log."""
    words = {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)} - {"store", "start"}
    return any(get_close_matches(word, ["rating", "score", "stars"], cutoff=0.8) for word in words)


def _by_position(rows: list[Row], options: Options) -> dict[str, int]:
    """Without a header the columns are user, item, rating, time, if the values bear that out."""
    first, width = rows[0], len(rows[0].fields)
    for row in rows:
        if len(row.fields) != width:
            raise ValueError(
                f"line {row.line} has {len(row.fields)} field(s) but line {first.line} has "
                f"{width}: without a header, ragged rows and titles are not read "
                "(read_baskets reads a basket a line)"
            )
    if width < 2:
        raise ValueError(f"line {first.line} has one field, but a user and an item are needed")
    columns = _chosen([str(index + 1) for index in range(width)], options)
    used = max(filled(row.fields) for row in rows)
    if used <= 4:
        for index, role in enumerate(list(_NAMES)[:width]):
            if options[role] is None and index not in columns.values():
                columns[role] = index
    unsure = "rating" not in columns and options["rating"] is None and used > len(columns)
    if unsure or not columns.keys() >= {"user", "item"}:
        raise ValueError(
            f"there are {used} fields and no header: give the positions with user=, item= "
            "and rating= (or rating=False if there are none), or use read_baskets"
        )
    for role in ("rating", "time"):
        if role in columns and options[role] is None:
            values = [value for row in rows if (value := row.fields[columns[role]])]
            times = any(map(_TIME.match, values))
            if role == "rating" and times:
                raise ValueError("column 3 looks like times, not ratings: pass time=3 or rating=3")
            if role == "time" and values and not times:
                raise ValueError(
                    "column 4 does not look like times: pass time=4, rating=4 or time=False"
                )
    return {role: columns[role] for role in _NAMES if role in columns}
