"""Work out how a frame or a table holds its baskets. Files of columns come this way too.

The columns' names are tried first, and then their values:

| The table has | It is read as |
|---|---|
| A column of lists of items | A basket in each of its cells |
| A basket column and an item column | Pairs |
| Columns of flags, perhaps beside ids | A matrix, with an item for each column |
| Columns such as Item 1 and Item 2 | A basket in each row |
| Anything else | Rows whose items are the columns' values and intervals |
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from ptree._util.arrays import is_missing
from ptree.encoding.encodings import Categories
from ptree.mining.attributes import RowBaskets, flagged_rows, is_numeric
from ptree.mining.purchases import Purchases, from_lines, from_lists, from_numbered, from_pairs
from ptree.mining.titles import TitleChoice, title_columns
from ptree.readers.basket_titles import ITEM_HEADING, POSITION_HEADING
from ptree.readers.baskets import ABSENT, PRESENT, split_cells
from ptree.readers.column_roles import (
    ColumnChoice,
    find_basket_and_item,
    find_column,
    find_item_column,
    find_option,
)
from ptree.readers.lazy import pl
from ptree.readers.values import LINE
from ptree.table.column import Column
from ptree.table.table import Table
from ptree.tree._ptree import PTree

Form = Literal["auto", "baskets", "pairs", "matrix", "columns"]

_INDEX = re.compile(r"|Unnamed: 0|column 1|(__)?index(_level_0__)?")  # as pandas writes its index
_PLURAL = re.compile(r"(?i).*(items|products|articles|list|basket|itemset)")
_SAMPLE_ROWS, _FEWEST_IDS = 1000, 10


class Roles(NamedTuple):
    """The caller's choice of columns. None finds one by its name, and False says there is none."""

    basket: ColumnChoice | Sequence[ColumnChoice] = None
    item: ColumnChoice = None
    user: ColumnChoice = None
    quantity: ColumnChoice = None
    columns: Sequence[str] = ()
    title: TitleChoice = None
    where: str | None = None

    @property
    def columns_to_read(self) -> Sequence[str]:
        """The columns that a file's reader may keep to, or none if others are needed too."""
        return () if self.basket or self.title or self.where else self.columns

    def refuse(self, kind: str, allowed: Sequence[str] = ()) -> None:
        """Raise ValueError for a choice that could have no effect on this kind of input."""
        for name, choice in self._asdict().items():
            if choice not in (None, ()) and name not in allowed:
                raise ValueError(f"{name}= has no effect on {kind}")


def named_column(names: Sequence[str], option: str, choice: ColumnChoice) -> str:
    """Return the column that an option gives by its name or its position."""
    return names[find_option(names, option, choice)]


def from_table(
    columns: Mapping[str, Any],
    form: Form,
    roles: Roles,
    is_mapping: bool = False,
    wanted: PTree | None = None,
) -> Purchases | RowBaskets:
    """Find the baskets in these columns. `LINE`, if it is among them, locates errors.

    `wanted` has the rows that meet `roles.where`. The form is worked out from all the rows, so that
    a condition cannot change it.
    """
    all_names = [name for name in columns if name != LINE]
    names = [named_column(all_names, "columns", name) for name in roles.columns] or all_names
    names = list(dict.fromkeys(names))
    choices: Any = roles.basket if isinstance(roles.basket, list | tuple) else [roles.basket]
    basket = [named_column(all_names, "basket", each) for each in choices if each]
    if len(names) > 1 and _INDEX.fullmatch(names[0]) and names[0] not in basket:
        first = as_series(columns[names[0]])
        is_numbered = names[1] == "column 2"  # then the file has no header
        if not is_numbered and not roles.columns and first.n_unique() == len(first):
            names = names[1:]
    if form in ("auto", "baskets", "pairs"):
        found = _from_item_column(columns, names, basket, form, roles, is_mapping, wanted)
        if found is not None:
            return found
    roles.refuse("a table with a basket in each row", allowed=["basket", "columns", "where"])
    table = Table({name: columns[name] for name in names if name not in basket})
    rows = _as_matrix(table, form, find_ids=roles.basket is not False)
    if rows is not None:
        return rows.only(wanted)
    if form != "columns" and (slots := _item_slots(table, form)):
        items = pl.concat([table[name].to_series() for name in slots], how="vertical")
        numbers = np.tile(np.arange(len(table)), len(slots))
        origin = f"one in each row; items: {_listed(slots)}"
        return from_numbered(numbers, items, len(table), origin).only(wanted)
    if form == "auto" and is_mapping:
        raise ValueError(
            "a mapping can be read in three ways: choose form='baskets', 'pairs' or 'columns'"
        )
    if form == "auto" and len(table.columns) == 2 and not basket:
        if _is_unique(table[0]):
            raise ValueError(
                f"no value of {table.columns[0]!r} comes twice, so it hardly names baskets: "
                "choose form='columns' or 'pairs'"
            )
        return from_table(columns, "pairs", roles, wanted=wanted)
    if form == "auto" and (basket or find_column(names, "order")):
        order = basket[0] if basket else str(find_column(names, "order"))
        if not _is_unique(Column(as_series(columns[order]))):
            raise ValueError(
                f"{order!r} names the baskets, but which of {_listed(table.columns)} has the "
                "items? Name it with item=, or say form='columns' if each row is a basket"
            )
    return by_value(table).only(wanted)


def by_value(table: Table) -> RowBaskets:
    """Take each row for a basket of its values and intervals."""
    size = table.count(getattr(table, "valid", None))
    text = (
        f"Read {size:,} baskets (one in each row; items: the values of {_listed(table.columns)})."
    )
    return RowBaskets(table, {}, text)


def _from_item_column(
    columns: Mapping[str, Any],
    names: list[str],
    basket: list[str],
    form: Form,
    roles: Roles,
    is_mapping: bool,
    wanted: PTree | None,
) -> Purchases | None:
    """Read a table that has its items in one column, or return None if there is no such column."""
    is_asked = form == "pairs" or bool(roles.item)
    free = [name for name in names if name not in basket]
    item: str | None
    if roles.item:
        item = named_column([name for name in columns if name != LINE], "item", roles.item)
    else:
        item = next((name for name in free if _has_lists(columns[name])), find_item_column(free))
    if not basket and roles.basket is not False:
        basket = [*filter(None, [find_column([name for name in free if name != item], "basket")])]
    rest = [name for name in names if name != item and name not in basket]
    has_role = bool(item or basket) or len(names) == 1
    if len(names) <= 2 and (is_asked or (has_role and not is_mapping)):
        # With two columns, each has the role that the other has not.
        item = item or (rest.pop() if rest else None)
        basket = basket or rest
    keys = {name: as_series(columns[name]) for name in basket} if item else {}
    is_one_a_row = not keys or not _has_repeats(pl.DataFrame(keys))
    for_lists = ["item", "columns", "where", *["basket"] * is_one_a_row]
    if item and _has_lists(columns[item]):
        roles.refuse("a column of lists", allowed=for_lists)
        cells = columns[item].to_list() if hasattr(columns[item], "to_list") else columns[item]
        lists = from_lists([each if _is_list(each) else [] for each in cells])
        return lists._replace(origin=f"one in each row; items: {item}").only(wanted)
    if item:
        items = as_series(columns[item])
        is_named = bool(find_basket_and_item(names))
        may_be_matrix = not is_asked and not (is_named and len(names) == 2)
        if may_be_matrix and _are_counts(items, is_one_a_row and len(names) > 2):
            return None  # a matrix may well have an item called "book"
        may_be_lists = bool(keys or is_asked or len(names) == 1 or _PLURAL.fullmatch(item))
        spans_rows = not is_one_a_row and bool(roles.basket or find_column(basket, "order"))
        if may_be_lists and not spans_rows and _are_joined(items, item, is_one_a_row):
            roles.refuse("a column of lists", allowed=for_lists)
            origin = f"one in each row; items: {item}"
            return from_lines(split_cells(items), origin, len(items)).only(wanted)
        if keys and (is_asked or not is_one_a_row or is_named):
            others = [name for name in columns if name not in (item, LINE)]
            user = _role(others, "user", roles.user)
            quantity = _role(others, "quantity", roles.quantity)
            title = title_columns([name for name in columns if name != LINE], roles.title)
            used = [name for name in (user, quantity, *title, LINE) if name and name in columns]
            rows = {name: as_series(columns[name]) for name in used} | keys | {item: items}
            return from_pairs(rows, basket, item, user, quantity, title, wanted)
    if is_asked:
        role = "basket" if item else "item"
        raise ValueError(f"no {role} column among {_listed(names)}: name it with {role}=")
    return None


def _has_repeats(rows: pl.DataFrame) -> bool:
    return any(each.is_duplicated().any() for each in (rows.head(_SAMPLE_ROWS), rows))


def _role(names: list[str], role: str, choice: ColumnChoice) -> str | None:
    if choice is None:
        return find_column(names, role)
    return None if choice is False else named_column(names, role, choice)


def _as_matrix(table: Table, form: Form, find_ids: bool) -> RowBaskets | None:
    """Take each column of flags for an item, if most of the columns are such."""
    flags = {name: rows for name in table if (rows := flagged_rows(table[name])) is not None}
    others = [name for name in table if name not in flags]
    some = table.columns[len(table.columns) // 2], table.columns[-1]
    if form != "matrix" and len(flags) < 2 and not any(_is_mostly_absent(table[n]) for n in some):
        return None  # a table of measurements needs no closer look
    ids = [name for name in others if find_ids and _is_label(table, name)]
    others = [name for name in others if name not in ids]
    if form == "matrix":
        for name in others:
            if not is_numeric(table[name]):
                raise ValueError(
                    f"{name!r} has neither flags nor counts: name it with basket=, or choose the "
                    "items with columns="
                )
        flags, others = flags | {name: table[name] > 0 for name in others}, []
    elif form != "columns" and others and _are_sparse_counts(table, others, len(flags)):
        raise ValueError(
            f"does {others[0]!r} count the purchases of an item? Say form='matrix' if each column "
            "is an item, or form='columns' to cut the numbers into intervals"
        )
    elif sum(table[name].count() > 0 for name in flags) <= max(1, len(others)):
        return None
    if form == "columns" or others:
        # Among other attributes, as in a survey, "no" is an answer and not an absence.
        others += [name for name in flags if _has_answers(table[name])]
        flags = {name: rows for name, rows in flags.items() if name not in others}
    items = Table({name: table[name] for name in table if name not in ids})
    origin = "one in each row" + f"; an item for each of {_listed(list(flags))}" * bool(flags)
    origin += f"; the values of {_listed(others)}" * bool(others)
    origin += f"; not items: {_listed(ids)}" * bool(ids)
    return RowBaskets(items, flags, f"Read {len(table):,} baskets ({origin}).")


def _has_answers(column: Column) -> bool:
    return any(str(value).lower() in ("n", "no") for value, _ in column.value_counts().rows())


def _is_label(table: Table, name: str) -> bool:
    """Tell whether a column of a matrix says which basket a row is."""
    column = table[name]
    is_named = any(find_column([name], role) for role in ("basket", "user", "time"))
    is_id = name == table.columns[0] and _is_unique(column)
    if is_id and is_numeric(column):  # measurements may all differ too, if they are few or precise
        values = column.to_series()
        is_run = values.sort().diff().max() == 1
        is_id = bool((values % 1 == 0).all()) and (is_run or len(values) >= _FEWEST_IDS)
    return (is_named or is_id) and not _is_mostly_absent(column)


def _are_sparse_counts(table: Table, names: list[str], n_flags: int) -> bool:
    """Tell whether these columns look like those of a pivot table of quantities."""
    if len(names) + n_flags < 2 or not all(is_numeric(table[name]) for name in names):
        return False
    has_zeros = any((table[name] == 0).count() for name in names)
    is_padded = not has_zeros and _is_padded(table, names)
    absences = [len(table) - (table[name] != 0).count() for name in names]
    are_most_sparse = 4 * (sum(map(bool, absences)) + n_flags) >= 3 * (len(names) + n_flags)
    return not is_padded and are_most_sparse and 4 * sum(absences) > len(table) * len(names)


def _is_mostly_absent(column: Column) -> bool:
    return is_numeric(column) and len(column) - (column != 0).count() > max(1, len(column) // 10)


def _item_slots(table: Table, form: Form) -> list[str]:
    """Return the columns that hold each basket's first item, its second and so on."""
    headed = [name for name in table if ITEM_HEADING.fullmatch(name)]
    names = headed or [n for n in table if not (n == table.columns[0] and _is_id(table, n))]
    filled = [name for name in names if table[name].count()]
    are_text = {isinstance(table[name].coding, Categories) for name in filled}
    if form == "baskets":
        if len(are_text) > 1:
            raise ValueError("the columns mix text and numbers: choose the items with columns=")
        return filled
    if len(filled) < 2 or len(are_text) > 1:
        return []
    is_padded = _is_padded(table, filled)
    if headed:
        return filled if is_padded or are_text == {True} else []
    if (
        not is_padded
        or not table[filled[0]].isin(table[filled[1]].to_series().drop_nulls().unique()).count()
    ):
        return []
    if all(map(POSITION_HEADING.fullmatch, filled)):
        return filled
    if are_text == {True} and len(filled) > 2:
        raise ValueError(
            "each row may list a basket's items: choose form='baskets', or form='columns' for "
            "items such as colour=red"
        )
    return []


def _is_padded(table: Table, names: list[str]) -> bool:
    """Tell whether some rows end in blanks, and no row has a gap."""
    present = [table[name].present for name in names]
    has_gap = any((after & ~before).count() for before, after in pairwise(present))
    return not has_gap and present[-1].count() < present[0].count() == len(table)


def _is_id(table: Table, name: str) -> bool:
    return bool(find_column([name], "basket")) and len(table.columns) > 1


def _is_unique(column: Column) -> bool:
    return len(column.value_counts().drop_nulls()) == len(column) > 1


def _are_counts(items: pl.Series, may_be_counts: bool) -> bool:
    """Tell whether a column has flags or, where that is possible, quantities that are often 0."""
    sample = items.head(_SAMPLE_ROWS)
    values = {str(value).lower() for value in sample.drop_nulls().unique()}
    if len(sample) and values <= PRESENT | ABSENT and len(values & PRESENT) <= 1:
        return True
    return may_be_counts and sample.dtype.is_numeric() and (sample.fill_null(0) == 0).sum() > 1


def _are_joined(items: pl.Series, name: str, is_one_a_row: bool) -> bool:
    """Tell whether each cell lists several items. A product's name may have a comma too."""
    if items.dtype != pl.String or len(items) < 2:
        return False
    is_plural = bool(_PLURAL.fullmatch(name))
    marks = r"[,;|]|^[\[{]" + "| " * (is_plural and is_one_a_row)
    n_joined = items.head(_SAMPLE_ROWS).str.contains(marks).sum()
    is_common = 4 * n_joined > min(len(items), _SAMPLE_ROWS)
    return (is_plural and is_one_a_row and n_joined > 0) or (
        is_common and (is_plural or is_one_a_row)
    )


def _has_lists(values: Any) -> bool:
    if isinstance(values, Column):
        return False
    if isinstance(values, pl.Series):
        return values.dtype in (pl.List, pl.Array)
    if getattr(values, "dtype", object) != np.dtype(object):
        return False
    return _is_list(next((each for each in values if _is_list(each) or not is_missing(each)), None))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | np.ndarray)


def as_series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if isinstance(values, Column):
        return values.to_series()
    if getattr(values, "dtype", None) == np.dtype(object) and {int, str} <= set(map(type, values)):
        # pandas reads a spreadsheet's codes, such as 71053 and 85123A, with a type for each cell.
        return pl.Series([None if is_missing(each) else str(each) for each in values])
    return Column(values).to_series()


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + f" and {len(names) - 8:,} more" * (len(names) > 8)
