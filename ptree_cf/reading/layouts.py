"""Read the two layouts that have a row for each user: a matrix, and lines of a user's items."""

from __future__ import annotations

import re
from typing import Literal, get_args

import numpy as np

from ptree.readers.column_roles import Options, find_column, find_label_column
from ptree.readers.columns import Columns
from ptree.readers.delimited import split_rows
from ptree.readers.lazy import pl
from ptree.readers.sniff import Shape, sniff
from ptree.readers.source import Text
from ptree.readers.values import LINE, NO_VALUE, NUMBER, parse_numbers
from ptree_cf._validation import check_choice
from ptree_cf.data.frames.matrix import Missing, unpivot

Found = tuple[Columns, dict[str, str]]  # the columns by role, and where each was in the file
Order = Literal["line", "file"]

_UNNAMED_INDEX = "__index_level_0__"

# A matrix's headings are ids, which look like ratings, so `_has_headings` judges the first row.
MATRIX = Shape(
    lambda layout: {str(at): at for at in range(layout.width)},
    header=False,
    ragged_advice=lambda rows: "a matrix must have no title, and a field for every cell",
)


def from_matrix(found: Columns, options: Options, missing: Missing, header: bool | None) -> Found:
    """Turn the columns of a file of the shape `MATRIX` into a row for each rating."""
    rows, names = found.rows, list(found.headings.values())
    if not any(names):
        first = [str(field or "") for field in rows.drop(LINE).row(0)]
        if header is None:
            header = _has_headings(first, rows[1:].drop(LINE), options)
        rows, names = (rows[1:], first) if header else (rows, [])
    columns = rows.drop(LINE).get_columns()
    if found.is_parquet and options["user"] is options["item"] is None:
        index = "" if names[-1] == _UNNAMED_INDEX else names[-1]  # pandas writes its index last
        if not index or (_names_ids(index) and not _names_ids(names[0])):
            columns, names = [columns[-1], *columns[:-1]], [index, *names[:-1]]
    table, origins = unpivot(
        columns, names, rows[LINE], user=options["user"], item=options["item"], missing=missing
    )
    return found._replace(rows=table, headings=dict.fromkeys(table.columns[1:], "")), origins


def _names_ids(heading: str) -> bool:
    return find_label_column([heading], None, None)[1] is not None


def _has_headings(first: list[str], below: pl.DataFrame, options: Options) -> bool:
    corner, *others = first[:-1] if len(first) > 2 and not first[-1] else first
    if any(each and not NUMBER.fullmatch(each) and not re.match(NO_VALUE, each) for each in others):
        return True
    is_named = corner in options.values() or _names_ids(corner)
    numbers = [parse_numbers(column) for column in below]
    is_word_above_numbers = (
        not (NUMBER.fullmatch(corner) or re.match(NO_VALUE, corner)) and not numbers[0].has_nulls()
    )
    if is_named or find_column([corner], "basket") or (corner and is_word_above_numbers):
        return True
    if len(set(others)) < len(others) or not all(map(re.compile(r"\d+(\.0)?").fullmatch, others)):
        return False
    if not corner and not below.to_series(0).has_nulls():
        return True
    ids, ratings = pl.Series(others).cast(pl.Float64), pl.concat(numbers[1:] or numbers)
    is_off_scale = ids > ratings.max() if ratings.count() else ids > 0
    if (len(ids) > 2 and ids.is_sorted()) or 2 * is_off_scale.sum() > len(ids):
        raise ValueError(
            f"does the first row, {first[:5]}, hold item ids? Say header=True or header=False"
        )
    return False


def check_order(order: Order | None) -> None:
    check_choice(order, "order", (None, *get_args(Order)))


def places(users: pl.Series, order: Order) -> pl.Series:
    """Number the rows from 1, within each user's or through the whole file, to serve as times."""
    place = pl.int_range(1, pl.len() + 1).alias("time")
    return users.to_frame("user").select(place.over("user") if order == "line" else place)["time"]


def from_sequences(text: Text, header: bool | None, order: Order | None) -> Found:
    """Read lines that each have a user and then that user's items."""
    whole = text.whole()
    separator = sniff(whole, Shape(header=False, is_ragged=True)).separator
    if '"' in whole:
        split = [(row.line, row.fields) for row in split_rows(whole, separator)]
    else:  # `str.split` is far quicker, and gives the same where there are no quotes
        by = None if separator == " " else separator
        split = [
            (at, line.split(by)) for at, line in enumerate(whole.split("\n"), 1) if line.strip()
        ]
    if split and (find_column(split[0][1][:1], "user") if header is None else header):
        del split[0]
    elif header is None and len(split) > 2:
        first, *others = (bool(NUMBER.fullmatch(fields[0].strip())) for _, fields in split[:100])
        if all(others) and not first:
            raise ValueError(f"is line {split[0][0]} a header? Say header=True or header=False")
    lines = pl.Series(LINE, [line for line, _ in split], pl.Int64)
    users = pl.Series("user", [fields[0] for _, fields in split], pl.String).str.strip_suffix(":")
    items = pl.Series("item", [item for _, fields in split for item in fields[1:]], pl.String)
    owners = np.arange(len(split)).repeat([len(fields) - 1 for _, fields in split])
    rows = pl.DataFrame([lines.gather(owners), users.gather(owners), items])
    rows = rows.with_columns(pl.col("user", "item").str.strip_chars().replace("", None))
    rows = rows.drop_nulls("item")
    if (rows[LINE].diff() != 0).all():  # the items have a separator of their own
        has_marks = rows["item"].str.contains("[,;|]").any()
        parts = pl.col("item").str.extract_all("[^,;|]+" if has_marks else r"\S+")
        rows = rows.with_columns(parts).explode("item", empty_as_null=False)
        bare = pl.col("item").str.strip_chars(" []'\"").replace("", None)  # as in a printed list
        rows = rows.with_columns(bare).drop_nulls("item")
    origins = {"user": "each line's first field", "item": "the other fields"}
    if order is not None:
        rows = rows.with_columns(places(rows["user"], order))
        origins["time"] = "the items' order"
    return Columns(rows, {"user": "", "item": ""}, is_text=True), origins
