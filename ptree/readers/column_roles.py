"""Find which column holds the user, the item, the rating and so on.

`_NAMES` is the one vocabulary of column names, for text files, Parquet and frames alike. A rating
file with no header has its columns taken by position.
"""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache, partial
from typing import TypeAlias

from ptree.readers.dates import DATE
from ptree.readers.delimited import Row, filled
from ptree.readers.sniff import Evidence, Layout, Shape
from ptree.readers.values import NUMBER

# A column's name, its position from 1, False for no column, or None to find it by its usual names.
ColumnChoice: TypeAlias = str | int | None
Options: TypeAlias = Mapping[str, ColumnChoice]

_RATING_ROLES = "user", "item", "rating", "time"
_MOST_SHOWN = 30  # of the columns' names, in a message
_MATRIX_ADVICE = "pass wide=True if there is a row for each user and a column for each item"
_SEQUENCES_ADVICE = "pass sequences=True if each line is a user and then that user's items"
_looks_like_time = partial(re.match, rf"\d{{8,}}(\.\d*)?$|{DATE}")  # an epoch or a date

# A basket may well hold a "person" and a "game", so only the first few nouns of each kind can show
# that a line of a basket file is a header.
_SHOPPERS = "user|customer|member"
_GOODS = "item|product|article|movie|book"
_USERS = f"{_SHOPPERS}|client|buyer|shopper|visitor|reviewer|rater|reader|person|account|cust|u"
_ITEMS = f"{_GOODS}|film|song|track|artist|game|anime|business|i"
_BASKETS = "basket|transaction|order|invoice|receipt|cart|session"
_EVENTS = "transaction|trans|order|invoice|purchase|sales?|event|rating|review"
_SUFFIX = "(id|no|number|name|code|description)?"
_ORDERS = f"({_BASKETS}){_SUFFIX}|tid|(bill|ticket|visit|trip|txn|trans)(id|no|number)"
# The patterns of each role's names, best first. They ignore case, spaces and punctuation.
_NAMES = {
    "user": (f"({_USERS})id", f"({_USERS})(name|no|number)?", "household(id|key|no|number)?"),
    "item": (
        f"({_ITEMS})id|asin|isbn|sku|stockcode",
        "item",
        f"({_ITEMS})(name|title|no|number)?|title",
    ),
    "rating": (f"({_USERS}|{_ITEMS}|star)?ratings?", "score|stars?|overall|grade|rate", "vote"),
    "time": ("timestamp|datetime|unix(review)?time|ts", "(rating|review|order)?(time|date)"),
    "likely time": (
        f"({_EVENTS})(timestamp|datetime|ts)|eventtime",
        f"({_EVENTS})date|(purchased|ordered|rated|created)at",
    ),
    "quantity": (
        f"({_EVENTS}|{_GOODS}|line(item)?)?(quantity|qty)(ordered|sold|purchased)?",
        "units(sold)?",
    ),
    "title": ("title", f"({_ITEMS})?(title|name|description)|{_ITEMS}"),
    "order": (_ORDERS,),
    "basket": (_ORDERS, f"({_SHOPPERS}){_SUFFIX}", "id"),
    "basket item": (f"({_GOODS}|sku|stock){_SUFFIX}", "items|products|articles|item(s?list|set)"),
}


def match_columns(
    names: Sequence[str],
    *,
    user: ColumnChoice = None,
    item: ColumnChoice = None,
    rating: ColumnChoice = None,
    time: ColumnChoice = None,
    **others: ColumnChoice,
) -> dict[str, str]:
    """Map user, item and, where there are such columns, rating and time to one of `names`.

    An event log may also have a quantity. `others`, such as weight, have no usual names.

    An option gives a column's name or its position from 1; False says there is no such column.
    The other roles are found by their usual names, in any case, spacing and order.
    """
    options = {"user": user, "item": item, "rating": rating, "time": time, **others}
    return {role: names[index] for role, index in _by_name(names, options).items()}


def rating_shape(options: Options) -> Shape:
    """Describe a rating file, given the user's option for each role of `match_columns`."""
    kinds = {"session": "i", "user": "i", "item": "i", "rating": "f", "time": "t"}
    return Shape(
        partial(_choose, options),
        needed=frozenset({_owner(options), "item"}),
        find_roles=partial(_find_roles, options),
        header_within=100,
        doubt=Evidence.ONE_SIGN,
        advice="If so, give its names with user= and item=; if not, pass header=False or add one",
        ragged_advice=layout_advice,
        kinds=kinds | {"quantity": "f", "weight": "f"},
    )


def find_column(names: Sequence[str], role: str) -> str | None:
    """Return the first of the names that suit a role best, if any does."""
    return next((names[index] for index in _candidates(names, role)), None)


def find_option(names: Sequence[str], role: str, option: ColumnChoice) -> int:
    """Return the index of the column that an option gives by its name or its position."""
    return _by_option(names, {role: option})[role]


def find_condition_columns(
    names: Sequence[str], roles: Mapping[str, int], wanted: Sequence[str]
) -> dict[str, int]:
    """Return the index of each column that a condition uses, by its name or else by its role."""
    return {
        name: roles[name]
        if name in roles and name not in names
        else find_option(names, "where", name)
        for name in wanted
    }


def find_item_id(names: Sequence[str]) -> str | None:
    """Return the name of the id column in a table that describes items, where `id` will do."""
    found = _matching(names, *_NAMES["item"][:2], "id", *_NAMES["item"][2:])
    if [_key(names[index]) for index in found] in ([], ["title"]):
        other_ids = _matching(names, ".*id")
        found = other_ids if len(other_ids) == 1 else found
    return names[found[0]] if found else None


def find_item_column(names: Sequence[str]) -> str | None:
    """Return the name of the column that has the items of baskets."""
    descriptions = _matching(names, "description") if find_column(names, "order") else []
    return find_column(names, "basket item") or next((names[at] for at in descriptions), None)


def find_basket_and_item(names: Sequence[str]) -> list[str]:
    """Return the names of the basket column and the item column, or nothing if one is absent."""
    basket, item = find_column(names, "basket"), find_item_column(names)
    return [basket, item] if basket and item else []


def find_label_column(
    names: Sequence[str], user: ColumnChoice, item: ColumnChoice
) -> tuple[str, int | None]:
    """Return the role of a matrix's rows, and the column of their ids if it has a telling name."""
    if user is not None and item is not None:
        raise ValueError("a matrix has one column of ids: name it with user= or item=, not both")
    if chosen := _by_option(names, {"user": user, "item": item}):
        return chosen.popitem()
    # An item may be called "Client" or "Book", so only the first headings count.
    first = names[: 1 if names[0] else 2]
    if user is None and (found := _candidates(first, "user")):
        return "user", found[0]
    if user is None and (found := _matching(first, *_NAMES["item"][:2], "title|movie|product")):
        return "item", found[0]
    return "user", None


def is_usual_time(name: str) -> bool:
    """Tell whether a column of this name must hold times, rather than being likely to."""
    return bool(_candidates([name], "time"))


def layout_advice(rows: list[Row]) -> str:
    """Name the options that could read these rows, which have no header and are not pairs."""
    lines = [row.fields[: filled(row.fields)] for row in rows]
    cells = [field for line in lines for field in line[1:]]
    is_even = len({len(row.fields) for row in rows}) == 1
    # A customer's line seldom has an item twice, and never has a gap or a fraction.
    repeats = sum(len(set(line[1:])) < len(line[1:]) for line in lines)
    has_ratings = any(not cell or re.fullmatch(r"-?\d+\.\d*[1-9]", cell) for cell in cells)
    if is_even and (has_ratings or 2 * repeats > len(lines)):
        return f"{_MATRIX_ADVICE}, with missing= for any number that means no rating"
    if counts_up([line[0] for line in lines]):
        return _SEQUENCES_ADVICE
    return f"{_SEQUENCES_ADVICE}; read_baskets reads a basket a line, with no user"


def counts_up(fields: Sequence[str]) -> bool:
    """Tell whether the fields are consecutive whole numbers, as ids are and items seldom are."""
    if len(fields) < 3 or not all(map(str.isdecimal, fields)):
        return False
    return all(int(field) == int(fields[0]) + at for at, field in enumerate(fields))


def _owner(options: Options) -> str:
    """Return the role that says whose a row is. A log of anonymous visits has only sessions."""
    return "session" if options["user"] is False and "session" in options else "user"


def _find_roles(options: Options, fields: list[str]) -> set[str]:
    words = [field for field in fields if not NUMBER.fullmatch(field)]
    return {role for role, option in options.items() if words and _candidates(words, role, option)}


def _choose(options: Options, layout: Layout) -> dict[str, int]:
    if not layout.header and layout.sample:
        columns = _by_position(layout.sample, options)
    else:
        if layout.above:
            _check_header(layout, options)
        columns = _by_name(layout.header[: layout.width], options)
    if layout.width == 2 and options["item"] is None:
        _refuse_lists(layout.sample, columns["item"])
    return columns


def _refuse_lists(rows: list[Row], index: int) -> None:
    """Refuse lists of numbers that differ in length, each of which would become one item."""
    fields = ["".join(row.fields[index : index + 1]) for row in rows]
    if all(map(NUMBER.fullmatch, fields)):  # a comma may mark decimals
        return
    lists = [re.split(r"[ ,;|]+", field.strip("[]")) for field in fields]
    if all("".join(each).isdecimal() for each in lists) and len(set(map(len, lists))) > 1:
        raise ValueError(
            f"column {index + 1} holds lists of numbers: {_SEQUENCES_ADVICE}, or item={index + 1} "
            "if each is one item"
        )


def _check_header(layout: Layout, options: Options) -> None:
    *titles, header = layout.above
    width = filled(header.fields)
    # The first row of a file with no header may be a user called "user" who rated "book".
    has_rating = width > 2 and NUMBER.fullmatch(header.fields[2]) and options["rating"] is not False
    if has_rating and "rating" not in _find_roles(options, header.fields):
        if NUMBER.fullmatch(header.fields[1]) and options["item"] is None:
            raise ValueError(f"line {header.line} has numbers for headings: {_MATRIX_ADVICE}")
        raise ValueError(
            f"is line {header.line}, {header.fields}, a header? If not, add one; if so, name its "
            "rating column in words, or pass rating=False"
        )
    if not layout.sample:
        raise ValueError("the file has a header but no rows")
    for row in titles:
        is_comment = row.fields[0].startswith("# ")
        if filled(row.fields) == width and all(row.fields[:width]) and not is_comment:
            raise ValueError(f"line {row.line} looks like data, but is above the header")


def _by_position(rows: list[Row], options: Options) -> dict[str, int]:
    """Without a header the columns are user, item, rating, time, if the values bear that out."""
    width = len(rows[0].fields)
    if width < 2:
        raise ValueError(f"line {rows[0].line} has one field, but a user and an item are needed")
    corner, *headings = rows[0].fields[: filled(rows[0].fields)]
    has_numbered_users = all(NUMBER.fullmatch(row.fields[0]) for row in rows[1:])
    is_matrix = _candidates([corner], "user") and all(map(str.isdecimal, headings))
    if is_matrix and not options["item"] and len(rows) > 1 and (has_numbered_users or width > 4):
        raise ValueError(f"line {rows[0].line} has numbers for headings: {_MATRIX_ADVICE}")
    columns = _by_option([str(index + 1) for index in range(width)], options)
    used = max(filled(row.fields) for row in rows)
    if used <= len(_RATING_ROLES):
        for index, role in enumerate(_RATING_ROLES[:width]):
            if options[role] is None and index not in columns.values():
                columns[role] = index
    may_miss_rating = "rating" not in columns and options["rating"] is None and used > len(columns)
    if may_miss_rating or not columns.keys() >= {_owner(options), "item"}:
        raise ValueError(
            f"there are {used} fields and no header: give the positions with user=, item= "
            f"and rating= (or rating=False if there are none), or {layout_advice(rows)}"
        )
    values = [list(filter(None, each)) for each in zip(*(row.fields for row in rows), strict=True)]
    guessed = {role: values[index] for role, index in columns.items() if options[role] is None}
    if any(map(_looks_like_time, guessed.get("rating", []))):
        raise ValueError("column 3 looks like times, not ratings: pass time=3 or rating=3")
    if guessed.get("time") and not any(map(_looks_like_time, guessed["time"])):
        has_gaps = any({"", "0", "99"} & set(row.fields[1:3]) for row in rows)
        advice = f", or {_MATRIX_ADVICE}" if has_gaps else ""
        raise ValueError(
            f"column 4 does not look like times: pass time=4, rating=4 or time=False{advice}"
        )
    return {role: columns[role] for role in options if role in columns}


def _by_name(names: Sequence[str], options: Options) -> dict[str, int]:
    columns = _by_option(names, options)
    for role in _RATING_ROLES:
        free = ["" if index in columns.values() else name for index, name in enumerate(names)]
        found = _candidates(free, role) if options[role] is None else []
        if len(found) > 1:
            rivals = " or ".join(repr(names[index]) for index in found)
            raise ValueError(f"the {role} column could be {rivals}: choose with {role}=")
        if found:
            columns[role] = found[0]
        if role in (_owner(options), "item") and role not in columns:
            shown = list(names) if len(names) <= _MOST_SHOWN else [*names[:_MOST_SHOWN], "..."]
            advice = f", or {_MATRIX_ADVICE}" if len(names) > 2 and "item" not in columns else ""
            if _candidates(names, "item") or _candidates(names, "rating"):
                advice = ""
            if role == "user" and "session" in options:
                advice = ", or pass user=False if every row is a guest's"
            raise ValueError(f"no {role} column among {shown}: name it with {role}={advice}")
    if "rating" not in columns and options["rating"] is None:
        for index, name in enumerate(names):
            if index not in columns.values() and _resembles_rating(name):
                raise ValueError(
                    f"is {name!r} the rating column? Pass rating={name!r}, or rating=False if not"
                )
    free = ["" if index in columns.values() else name for index, name in enumerate(names)]
    if options["time"] is None and len(found := _candidates(free, "likely time")) == 1:
        columns.setdefault("time", found[0])
    if "rating" not in columns and (found := _candidates(free, "quantity")):
        columns["quantity"] = found[0]
    return {role: columns[role] for role in (*options, "quantity") if role in columns}


def _by_option(names: Sequence[str], options: Options) -> dict[str, int]:
    """Return the index of each column that an option names."""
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


def _candidates(names: Sequence[str], role: str, option: ColumnChoice = None) -> list[int]:
    """Return the indices of the names that suit a role best, or that match its option."""
    if option in names:
        return [index for index, name in enumerate(names) if name == option]
    return _matching(names, *([_key(option)] if isinstance(option, str) else _NAMES.get(role, ())))


def _matching(names: Sequence[str], *patterns: str) -> list[int]:
    """Return the indices of the names that match the first pattern that any name matches."""
    keys = list(map(_key, names))
    for pattern in patterns:
        if found := [index for index, key in enumerate(keys) if re.fullmatch(pattern, key)]:
            return found
    return []


@lru_cache(maxsize=1024)  # Each name is tried for every role.
def _key(name: str) -> str:
    """Reduce a name to its letters and digits, without the type that RecBole puts after it."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold())


def _resembles_rating(name: str) -> bool:
    """Catch `rting` and `avg_score`, which would otherwise make a file an event log."""
    words = {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)} - {"store", "start"}
    return any(get_close_matches(word, ["rating", "score", "stars"], cutoff=0.8) for word in words)
