"""Choosing the rows of a table that count, and giving them their weights."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

from ptree import Table
from ptree.readers.lazy import pl
from ptree.readers.values import NO_VALUE, distinct_texts, parse_numbers, refuse, refuse_thousands
from ptree_cf.data.events import MAX_WEIGHT

WeightMap = Mapping[Any, float]  # the weight of each type of event

_ACCOUNTANTS_MINUS = r"^\([\d.,]+\)$|^[\d.,]+-$"  # (3) and 3- both mean -3
_UNMET = "that do not meet where="
_MOST_SHOWN = 10  # of the types of event, in a message


def check_weight_map(weight_map: WeightMap) -> None:
    if not isinstance(weight_map, Mapping):
        raise TypeError(f"weight_map must be a dictionary, not {type(weight_map).__name__}")
    for kind, weight in weight_map.items():
        if not isinstance(weight, Real) or not math.isfinite(weight):
            raise ValueError(
                f"the weight_map gives {kind!r} {weight!r}, which is not a finite number"
            )


def rows_meeting(condition: str, columns: Mapping[str, Any]) -> pl.Series:
    """Mark the rows that meet a condition, given the columns that it names."""
    if not columns:
        raise ValueError(f"the condition {condition!r} names no column")
    try:
        return pl.Series(Table(columns).where(condition).to_bools())
    except TypeError as error:
        raise ValueError(f"the condition {condition!r} does not suit the data: {error}") from None


def select_rows(
    rows: pl.DataFrame,
    is_guest: pl.Series | None,
    is_wanted: pl.Series | None,
    weight_map: WeightMap | None,
) -> tuple[pl.DataFrame, dict[str, int]]:
    """Leave out the unwanted rows, those that are nobody's, and returns. Count each kind.

    Args:
        rows: `LINE` and any other columns. `quantity` is dropped, `weight` becomes numbers, and
            `session` becomes null in the rows that have a user.
        is_guest: Marks the rows with no user, which stay only if they have a session.
        is_wanted: Marks the rows that meet `where=`.
        weight_map: The number for each value of `weight`, if it holds types of event.
    """
    reasons = {} if is_wanted is None else {_UNMET: ~is_wanted}
    if is_guest is not None and "session" in rows:
        rows = rows.with_columns(_sessions(rows["session"], is_guest))
        is_guest = is_guest & rows["session"].is_null()
    if is_guest is not None:
        reasons["with no user"] = is_guest
    if "quantity" in rows:
        reasons["with a quantity of 0 or less (returns)"] = _are_returns(rows["quantity"])
    if "weight" in rows and weight_map is None:
        reasons["with a weight of 0 or less (returns)"] = _are_returns(rows["weight"])
    rows, left_out = _without(rows.drop("quantity", strict=False), reasons)
    if "weight" in rows:
        rows = rows.with_columns(_weights(rows, weight_map))
    if weight_map is not None:
        rows, unweighted = _without(rows, {"with a weight of 0 or less": rows["weight"] <= 0})
        left_out |= unweighted
    return rows, left_out


def report_left_out(left_out: Mapping[str, int], total: int, source: str = "") -> None:
    """Warn once of each kind of row that was left out, or raise ValueError if no row is left."""
    counts = {reason: f"{count:,} of {total:,} rows {reason}" for reason, count in left_out.items()}
    if left_out and sum(left_out.values()) == total:
        raise ValueError(f"no rows are left, without the {' and the '.join(counts.values())}")
    counts.pop(_UNMET, None)  # The caller asked for that.
    for count in counts.values():
        warnings.warn(f"{source}{': ' if source else ''}left out {count}", stacklevel=3)


def _without(
    rows: pl.DataFrame, reasons: Mapping[str, pl.Series]
) -> tuple[pl.DataFrame, dict[str, int]]:
    """Drop the rows of some masks, and count each row under the first reason that it has."""
    kept, counts = None, {}
    for reason, mask in reasons.items():
        if count := int((mask if kept is None else mask & kept).sum()):
            kept, counts[reason] = ~mask if kept is None else kept & ~mask, count
    return rows if kept is None else rows.filter(kept), counts


def _sessions(sessions: pl.Series, is_guest: pl.Series) -> pl.Series:
    if sessions.dtype.is_nested() or sessions.dtype in (pl.Binary, pl.Object):
        raise ValueError(f"sessions must be numbers or text, not {sessions.dtype}")
    text = sessions.cast(pl.String)
    values, spread = distinct_texts(text)
    has_session = is_guest & spread(~values.str.contains(f"{NO_VALUE}|^$"))
    return pl.select(pl.when(has_session).then(text)).to_series()


def _are_returns(quantities: pl.Series) -> pl.Series:
    """Mark the quantities of 0 or less. One that is missing or is no number marks nothing."""
    if quantities.dtype.is_numeric() or quantities.dtype == pl.Boolean:
        numbers = quantities.cast(pl.Float64)
        return ((numbers <= 0) & numbers.is_finite()).fill_null(False)
    if quantities.dtype.is_nested():
        return pl.repeat(False, len(quantities), eager=True)
    text = quantities.cast(pl.String)
    return (_are_returns(parse_numbers(text)) | text.str.contains(_ACCOUNTANTS_MINUS)).fill_null(
        False
    )


def _weights(rows: pl.DataFrame, weight_map: WeightMap | None) -> pl.Series:
    given = rows["weight"]
    if given.dtype in (pl.Categorical, pl.Enum, pl.Null, pl.Float32):
        given = given.cast(pl.String)  # As text, a float32 keeps the decimals that it prints as.
    if not (given.dtype.is_numeric() or given.dtype in (pl.String, pl.Boolean)):
        raise ValueError(f"weights must be numbers, not {given.dtype}")
    problem = "the weight is missing: fill it in, or leave such rows out with where="
    refuse(rows, "weight", given.is_null(), problem)
    if weight_map is not None:
        weights = _mapped(given, weight_map)
    elif (weights := given.cast(pl.Float64, strict=False)).has_nulls():
        refuse_thousands(rows.with_columns(given), ["weight"])
        weights = parse_numbers(given)
        problem = "the weight {!r} is not a number: for types of event, pass weight_map="
        refuse(rows, "weight", weights.is_null(), problem)
    is_bad = ~weights.is_finite() | (weights > MAX_WEIGHT)
    refuse(rows, "weight", is_bad, f"the weight {{!r}} is not a number up to {MAX_WEIGHT:g}")
    return weights


def _mapped(kinds: pl.Series, weight_map: WeightMap) -> pl.Series:
    """Look up each type of event. A code such as 2 may be a number or text on either side."""
    by_name = {_name(kind): float(weight) for kind, weight in weight_map.items()}
    distinct = kinds.unique().sort()
    if absent := [kind for kind in distinct if _name(kind) not in by_name]:
        shown = ", ".join(map(repr, absent[:_MOST_SHOWN])) + ", ..." * (len(absent) > _MOST_SHOWN)
        raise ValueError(
            f"the weight_map has no weight for {shown}: give each one, or 0 to leave its rows out"
        )
    weights = pl.Series([by_name[_name(kind)] for kind in distinct], dtype=pl.Float64)
    return kinds.replace_strict(distinct, weights, return_dtype=pl.Float64).cast(pl.Float64)


def _name(kind: Any) -> str:
    text = str(kind).removesuffix(".0")
    return text.lower() if text.lower() in ("true", "false") else text
