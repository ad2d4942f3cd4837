"""Read files of ratings, or event logs, and check their values."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ptree.parallel.progress import Progress
from ptree.readers.column_roles import ColumnChoice, Options, find_condition_columns, rating_shape
from ptree.readers.columns import Columns, open_columns, parse_columns
from ptree.readers.dates import check_date_order
from ptree.readers.lazy import pl
from ptree.readers.sniff import Layout
from ptree.readers.source import (
    STDIN,
    Source,
    Sources,
    error_context,
    files_in,
    has_types,
    name_of,
    reading,
)
from ptree.readers.values import LINE
from ptree.table.expressions import names_in
from ptree.table.names import resolve_name
from ptree_cf.data.building import Duplicates
from ptree_cf.data.frames import check_options, fixed_roles
from ptree_cf.data.frames.matrix import Missing
from ptree_cf.data.frames.selection import WeightMap
from ptree_cf.data.ratings import Ratings
from ptree_cf.reading import layouts, netflix
from ptree_cf.reading.layouts import Order, check_order
from ptree_cf.reading.rows import IdTypes, Rows, condition_key, convert, to_ratings

_FILE_NAMES = "ratings.csv", "ratings.dat", "u.data", "mv_*.txt", "combined_data_*.txt", "*.parquet"


def read_ratings(
    path: Sources,
    *,
    user: ColumnChoice = None,
    item: ColumnChoice = None,
    rating: ColumnChoice = None,
    time: ColumnChoice = None,
    weight: ColumnChoice = None,
    weight_map: WeightMap | None = None,
    session: ColumnChoice = None,
    where: str | None = None,
    header: bool | None = None,
    wide: bool = False,
    missing: Missing = None,
    sequences: bool = False,
    order: Order | None = None,
    date_order: str | None = None,
    duplicates: Duplicates | None = None,
    like: Ratings | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> Ratings:
    r"""Read a file of ratings, or an event log such as a list of purchases.

    The separator and the header are found from the first rows. Columns are found by their usual
    names, or without a header are taken to be user, item, rating and time.

    Args:
        path: Delimited text, JSON lines or the Netflix Prize's text, which may be gzipped; Excel;
            Parquet; a folder or a zip of MovieLens, the Netflix Prize or Parquet; or "-" for
            standard input. A list of paths with the same columns is read as one table.
        user: The column of user ids: its name, or its position counted from 1. False numbers the
            rows of a matrix from 1, or with `session` takes every row for a guest's.
        item: The column of item ids, likewise.
        rating: The column of ratings, likewise. False reads the file as an event log.
        time: The column of times, likewise. False leaves the times out.
        weight: The column of weights, such as quantities, likewise. It makes the file an event log.
        weight_map: The weight of each value of that column, if it holds types of event. Every type
            needs one, and 0 leaves its rows out.
        session: The column of orders or visits, likewise. A row with no user then belongs to a
            guest, who has only that session.
        where: A condition on the file's columns, as in `ptree.Table.where`, that rows must meet.
        header: Whether the text has a line of column names. The default is to detect it.
        wide: Whether the file is a matrix, with a row for each user and a column for each item.
        missing: What a matrix holds where there is no rating, such as 0 or 99.
        sequences: Whether each line is a user and then that user's items.
        order: How to keep the order of those items as times, as in `read_baskets`.
        date_order: "dmy", "mdy" or "ymd", for times written like 9/7/24.
        duplicates: Which rating to keep for a pair that has several: "last", "first" or "mean".
        like: Ratings whose id types, integer or string, the result must have.
        encoding: The encoding of the text.
        sheet: The sheet to read, if an Excel workbook has several.

    Returns:
        The ratings. Rows with an empty rating are left out and counted in a warning. So are an
            event log's rows with no user, or with a quantity or a weight of 0 or less.

    Raises:
        ValueError: If the columns are unclear, or a row is bad. The message gives the line.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("export.txt").write_text("who;what;stars\nann;7;4,5\nbob;7;3\n")
        >>> cf.read_ratings("export.txt", user="who", item="what").to_frame().rows()
        [('ann', 7, 4.5), ('bob', 7, 3.0)]
    """
    id_types = None if like is None else like.id_types
    table = read_table(
        path,
        user=user,
        item=item,
        rating=rating,
        time=time,
        weight=weight,
        weight_map=weight_map,
        session=session,
        where=where,
        header=header,
        wide=wide,
        missing=missing,
        sequences=sequences,
        order=order,
        date_order=date_order,
        id_types=id_types,
        encoding=encoding,
        sheet=sheet,
        keep_bytes=True,
    )
    with error_context(path):
        return to_ratings(table, duplicates)


def read_table(
    path: Sources, *, id_types: tuple[type, type] | None = None, **options: Any
) -> pl.DataFrame:
    r"""Read the same rows as `read_ratings` does, in file order and with repeated pairs kept.

    Args:
        path: Any path that `read_ratings` takes.
        id_types: The types that the user ids and the item ids must have, such as `(int, str)`.
        **options: Those of `read_ratings`, apart from `duplicates` and `like`.

    Returns:
        A frame of `user`, `item` and, where the file has them, `rating`, `time` and `weight`.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("log.txt").write_text("2 7\n1 7\n2 7\n")
        >>> cf.reading.read_table("log.txt", id_types=(int, str)).rows()
        [(2, '7'), (1, '7'), (2, '7')]
    """
    rows = read_rows(path, id_types=id_types, every_row=False, **options)
    with error_context(path):
        rows.report(name_of(path))
    return rows.table


def read_rows(
    path: Sources,
    *,
    user: ColumnChoice = None,
    item: ColumnChoice = None,
    rating: ColumnChoice = None,
    time: ColumnChoice = None,
    weight: ColumnChoice = None,
    weight_map: WeightMap | None = None,
    session: ColumnChoice = None,
    where: str | None = None,
    header: bool | None = None,
    wide: bool = False,
    missing: Missing = None,
    sequences: bool = False,
    order: Order | None = None,
    date_order: str | None = None,
    id_types: tuple[type, type] | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    every_row: bool = False,
    keep_bytes: bool = False,
) -> Rows:
    """Do the work of `read_table`, and leave it to the caller to report the rows left out.

    With `every_row`, the rows are not events, so a return stays and a missing user is an error.
    With `keep_bytes`, small whole ratings need not become floats, which take eight times the room.
    """
    if id_types is not None and [kind in (int, str) for kind in id_types] != [True, True]:
        raise TypeError(f"id_types must be a pair of int or str, not {id_types!r}")
    columns = {"user": user, "item": item, "rating": rating, "time": time}
    given = {**columns, "weight": weight, "session": session}
    options = check_options(given, wide, missing, weight_map, where)
    check_date_order(date_order)
    check_order(order)
    if sequences:
        _refuse_options({**given, "wide": wide}, "sequences=True reads a file that takes no")
    elif order is not None:
        raise ValueError("the option order= is for lines of items: pass sequences=True as well")
    types, by_role = id_types or (None, None), rating_shape(options)
    conditions = [] if where is None else names_in(where)
    origins: dict[str, str] = {}

    def choose(layout: Layout) -> dict[str, int]:
        chosen = by_role.choose(layout)
        for role, index in chosen.items():
            origins.setdefault(role, _origin(layout, index))
        return chosen | _condition_columns(layout, chosen, conditions)

    def checked(found: Columns, origins: dict[str, str]) -> Rows:
        if header is not None and not found.is_text:
            raise ValueError("it is not delimited text, so it takes no header=")
        if wide:
            found, origins = _with_roles(
                *layouts.from_matrix(found, options, missing, header), options, conditions
            )
        return convert(
            found,
            origins,
            types,
            every_row=every_row,
            date_order=date_order,
            is_time_named=bool(time),
            weight_map=weight_map,
            where=where,
            keep_bytes=keep_bytes,
        )

    def checked_fixed(found: Columns, origins: dict[str, str]) -> Rows:
        return checked(*_with_roles(found, origins, options, conditions))

    # A condition's columns are tried as integers, unless they have a role that says otherwise.
    kinds = dict.fromkeys(map(condition_key, conditions), "i") | dict(by_role.kinds)
    if weight_map is not None:
        kinds["weight"] = "i"  # As a decimal, a code such as 01 would lose its zero.
    shape = layouts.MATRIX if wide else by_role._replace(choose=choose, header=header, kinds=kinds)
    with files_in(path, _FILE_NAMES) as sources:
        if len(sources) > 1 and (wide or sequences):
            raise ValueError("wide=True and sequences=True read one file at a time")
        is_list = isinstance(path, list | tuple) and len(path) > 1
        if not sequences and (
            has_types(sources[0]) or (is_list and not _is_netflix(sources[0], encoding, sheet))
        ):
            with open_columns(path, shape, encoding, sources, sheet) as found:
                return checked(found, origins)
        rows, progress = netflix.NetflixRows(), Progress("reading", len(sources))
        for source in sources:
            with reading(source, encoding, sheet) as text:
                if netflix.is_netflix(text):
                    rows.read(text)
                elif len(sources) > 1:
                    raise ValueError("it does not start with a line MOVIE:")
                elif sequences:
                    return checked_fixed(*layouts.from_sequences(text, header, order))
                else:
                    return checked(parse_columns(text, shape), origins)
            progress.advance(1)
    with error_context(path):
        given = {**columns, "header": header, "wide": wide, "sequences": sequences}
        _refuse_options(given, "this is in the Netflix Prize's format, which takes no")
        table = rows.as_frame()
        if where is None and options.keys() == columns.keys():  # Its values need no more checks.
            return _from_netflix(table, options, types)
        found = Columns(table.with_row_index(LINE, 1), {}, is_text=False)
        return checked_fixed(found, _netflix_origins(table))


def _condition_columns(layout: Layout, roles: dict[str, int], names: list[str]) -> dict[str, int]:
    if not layout.header:  # A column that is not read goes by the role that it usually has.
        usual = ("user", "item", "rating", "time")[: layout.width]
        roles = {role: at for at, role in enumerate(usual)} | roles
    headings = layout.header[: layout.width] or list(layout.columns())
    found = find_condition_columns(headings, roles, names)
    return {condition_key(name): at for name, at in found.items()}


def _with_roles(
    found: Columns, origins: dict[str, str], options: Options, conditions: list[str]
) -> layouts.Found:
    """Choose among the columns of a layout that has no headings, which are named for roles."""
    names = found.rows.drop(LINE).columns
    roles = fixed_roles(names, options)
    chosen = roles | {condition_key(name): resolve_name(names, name) for name in conditions}
    rows = pl.DataFrame({key: found.rows[name] for key, name in {LINE: LINE, **chosen}.items()})
    described = {role: origins[name] for role, name in roles.items()}
    return found._replace(rows=rows, headings=dict.fromkeys(chosen, "")), described


def _is_netflix(source: Source, encoding: str, sheet: str | None) -> bool:
    """Look at the start of a file, unless it is a pipe, which can be read only once."""
    if source == STDIN or Path(str(source)).is_fifo():
        return False
    with reading(source, encoding, sheet) as text:
        return netflix.is_netflix(text)


def _origin(layout: Layout, index: int) -> str:
    """Describe a column by its heading, or else by a value, which shows what it really holds."""
    if index < len(layout.header) and layout.header[index]:
        return repr(layout.header[index])
    example = f" ({layout.sample[0].fields[index][:30]}, ...)" if layout.sample else ""
    return f"column {index + 1}{example}"


def _refuse_options(options: Options, reason: str) -> None:
    for name, option in options.items():
        if option not in (None, False):
            raise ValueError(f"{reason} {name}=")


def _from_netflix(table: pl.DataFrame, options: Options, types: IdTypes) -> Rows:
    origins = _netflix_origins(table)
    as_text = [role for role, kind in zip(("user", "item"), types, strict=True) if kind is str]
    table = table.with_columns(table[role].cast(pl.String) for role in as_text)
    table = table.drop(
        [role for role in ("rating", "time") if options[role] is False], strict=False
    )
    return Rows(table, {role: text for role, text in origins.items() if role in table})


def _netflix_origins(table: pl.DataFrame) -> dict[str, str]:
    fields = [role for role in table.columns if role != "item"]
    return {role: f"column {at}" for at, role in enumerate(fields, 1)} | {
        "item": "the lines MOVIE:"
    }
