"""Read a file for mining, and work out whether it has a basket on each line or has columns."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, cast

from ptree.mining.attributes import RowBaskets
from ptree.mining.purchases import Purchases, from_lines, from_lists
from ptree.mining.transaction_tables import Form, Roles, from_table, named_column
from ptree.readers import baskets
from ptree.readers.columns import Columns, parse_columns
from ptree.readers.conditions import typed_for_condition
from ptree.readers.dates import check_date_order
from ptree.readers.delimited import filled
from ptree.readers.lazy import pl
from ptree.readers.sniff import Evidence, Layout
from ptree.readers.source import Text, has_types, reading
from ptree.readers.tables import read_frame
from ptree.readers.values import LINE, NO_VALUE
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.table.expressions import names_in
from ptree.table.names import resolve_name
from ptree.table.table import Table
from ptree.tree._ptree import PTree

TESTED = "__where__"  # starts the name of a column that was typed for the condition
_HEAD_CHARACTERS = 1 << 16
_IDS_ADVICE = "Say basket=1 if each line starts with one, or basket=False if it is an item"


class Bands(Table):
    """The bands of a scene. Mining does not need to know where its pixels are."""

    @property
    def valid(self) -> PTree:
        """The pixels that have data in every band."""
        return reduce(operator.and_, (self[name].present for name in self))


def read_file(
    path: PathLike, form: Form, roles: Roles, **options: Any
) -> Purchases | Table | pl.DataFrame:
    """Return a file's baskets if it has one on each line, and otherwise its columns.

    The options are those of `ptree.read_table`.
    """
    if container.is_stored(path):
        refuse_options(options, "a saved table")
        builders = {"table": Table.from_stored, "raster": Bands.from_stored}
        table: Table = container.load(path, builders)
        return table
    if form == "columns" or has_types(path):
        return read_frame(path, columns=roles.columns_to_read, **options)
    header, separator = options.pop("header", None), options.pop("separator", None)
    decoding = {name: options.pop(name) for name in ("encoding", "sheet") if name in options}
    with reading(path, **decoding) as source:
        if not separator and (separator := _separator_of_header(source.head)):
            head, layout = baskets.sniff_baskets(source.head, separator)
            text = Text(head, map(baskets.without_comments, source.blocks))
        elif (whole := source.whole()).isspace() and form != "pairs":
            return from_lists([])
        else:
            whole, layout = baskets.sniff_baskets(whole, separator)
            text = Text.of(whole)
        is_named = header is not False and bool(layout.header)
        if header is not False and not is_named and _is_indexed_series(layout):
            is_named = header = True
        if is_named and _has_id_then_items(layout):
            layout, header, roles = layout._replace(header=[]), True, roles._replace(basket=1)
        elif form in ("baskets", "pairs") and roles == Roles() and _has_id_and_list(layout):
            top = (layout.above + layout.sample)[0].fields
            header = not top[0][-1:].isdecimal() if header is None else header
            frame = _read_columns(text, layout, header, roles, is_matrix=False, **options)
            return cast(Purchases, from_table(frame.to_dict(), "pairs", Roles(basket=1, item=2)))
        elif form == "matrix" or baskets.is_matrix(layout):
            return _read_columns(text, layout, header, roles, is_matrix=True, **options)
        elif form == "pairs" or (is_named and form == "auto") or _names_columns(roles, layout):
            return _read_columns(text, layout, header, roles, is_matrix=False, **options)
        elif form == "auto" and roles.basket is None and baskets.may_be_table(layout):
            raise ValueError(
                "this may be a table: choose with form='baskets', 'pairs' (a basket and an item "
                "a line), 'matrix' or 'columns', or name its columns with basket= and item="
            )
        roles.refuse("a file with a basket on each line", allowed=["basket"])
        refuse_options(options, "a file with a basket on each line")
        has_ids = None if roles.basket is None else bool(roles.basket)
        rows = baskets.parse_baskets(
            text.whole(), layout, header=header, has_ids=has_ids, ids_advice=_IDS_ADVICE
        )
        return from_lines(rows, "one on each line" + ", after its id" * bool(has_ids))


def read_files(
    paths: Sequence[PathLike], form: Form, roles: Roles, **options: Any
) -> Purchases | Table | pl.DataFrame:
    """Read one file as `read_file` does, or several files of columns as one table."""
    if len(paths) == 1:
        return read_file(paths[0], form, roles, **options)
    if form == "columns" or has_types(paths):
        return read_frame(paths, columns=roles.columns_to_read, **options)
    frames: list[pl.DataFrame] = []
    for path in paths:
        frame = read_file(path, form, roles, **options)
        if not isinstance(frame, pl.DataFrame):
            raise ValueError(f"{path} is not a file of columns, so it can only be read alone")
        if frames and set(frame.columns) != set(frames[0].columns):
            raise ValueError(f"{path} does not have the same columns as {paths[0]}")
        frames.append(frame)
    return pl.concat(frames, how="diagonal_relaxed")


def parse_matrix(
    text: str, layout: Layout, header: bool | None, has_ids: bool | None
) -> Mapping[str, PTree]:
    """Return the rows of each item of a matrix."""
    frame = _read_columns(Text.of(text), layout, header, Roles(), is_matrix=True)
    found = from_table(frame.to_dict(), "matrix", Roles(basket=1 if has_ids else has_ids))
    return cast(RowBaskets, found).flags


def refuse_options(options: dict[str, Any], kind: str) -> None:
    """Raise ValueError if any of these options was given, as this kind of input takes none."""
    for name in options:
        raise ValueError(f"{name}= has no effect on {kind}")


def _separator_of_header(text: str) -> str | None:
    """Return the separator of a long text, if a header that names the columns settles it.

    Otherwise every line has a vote, which takes longer than parsing an order export.
    """
    if len(text) <= _HEAD_CHARACTERS:
        return None
    head = text[: text.rfind("\n", 0, _HEAD_CHARACTERS) + 1]
    try:
        plain, layout = baskets.sniff_baskets(head, None)
    except ValueError:  # The whole text may well be clear.
        return None
    return layout.separator if layout.header and plain == head else None


def _is_indexed_series(layout: Layout) -> bool:
    """Tell whether the text starts as pandas writes one column, with a header such as `,items`."""
    top, *below = (row.fields for row in layout.sample)
    return len(top) == 2 and not top[0] and all(row[0].isdecimal() for row in below)


def _has_id_then_items(layout: Layout) -> bool:
    """Tell whether rows run on past a header such as `order,items`."""
    is_wider = any(filled(row.fields) > 2 for row in layout.sample)
    is_plural = filled(layout.header) == 2 and layout.header[1].lower().endswith("s")
    return is_wider and is_plural and layout.above[0].fields == layout.header


def _has_id_and_list(layout: Layout) -> bool:
    """Tell whether each row is a new id and one field that lists items, as in `7,"tea,milk"`."""
    rows = [row.fields for row in layout.sample[1:]]
    if len(rows) < 2 or any(len(row) != 2 or not row[0][-1:].isdecimal() for row in rows):
        return False
    return len({row[0] for row in rows}) == len(rows) < 4 * sum("," in items for _, items in rows)


def _names_columns(roles: Roles, layout: Layout) -> bool:
    """Tell whether the caller's choices need columns. Lines of items may start with an id."""
    widths = {len(row.fields) for row in layout.sample[len(layout.sample) // 2 :]}
    if roles.basket in (1, "1") and widths != {2}:
        return bool(roles.item)
    return bool(roles.basket or roles.item or (roles.columns and len(widths) == 1))


def _read_columns(
    text: Text,
    layout: Layout,
    header: bool | None,
    roles: Roles,
    is_matrix: bool,
    **options: Any,
) -> pl.DataFrame:
    """Type the columns as ids, so that an odd date or price beside the items does no harm.

    A condition needs dates and prices, so it gets a typed copy of each column that it uses.
    """
    date_order = options.pop("date_order", None) if roles.where else None
    check_date_order(date_order)
    as_text, null_values = _listed(options.pop("text", ())), _listed(options.pop("null_values", ()))
    refuse_options(options, "the items of baskets")
    if is_matrix and header is None:
        header = baskets.has_matrix_header(layout)
    shape = baskets.BASKETS._replace(
        separator=layout.separator, header=header, doubt=Evidence.ONLY_WORDS, is_ragged=False
    )
    found = parse_columns(text, shape._replace(other_kind="" if null_values else "i"))
    names = found.names()
    as_text = [named_column(names, "text", name) for name in as_text]
    if null_values:
        found = found._replace(
            rows=found.rows.with_columns(pl.col(names).replace(null_values, None))
        )
    typed = [found.ids(n, str) if n in as_text else _typed(found, n, is_matrix) for n in names]
    if roles.where:
        used = {name: found.rows[resolve_name(names, name)] for name in names_in(roles.where)}
        tested = typed_for_condition(roles.where, used, found, date_order, as_text)
        typed += [column.alias(TESTED + name) for name, column in tested.items()]
    return pl.DataFrame([found.rows[LINE], *typed])


def _typed(found: Columns, name: str, has_numbers: bool) -> pl.Series:
    ids = found.ids(name)
    if has_numbers and ids.dtype == pl.String:
        numbers = ids.cast(pl.Float64, strict=False).fill_nan(None)
        if (numbers.is_not_null() | ids.str.contains(NO_VALUE)).all():
            return numbers
    return ids


def _listed(option: str | Sequence[str]) -> list[str]:
    return [option] if isinstance(option, str) else list(map(str, option))
