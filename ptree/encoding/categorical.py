"""Dictionary encoding of text, dates and durations from NumPy, pandas, Polars or Python."""

import datetime
import sys
from typing import Any

import numpy as np

from ptree._util.arrays import Array, as_vector, is_missing
from ptree.encoding.encodings import DATES, DURATIONS, Categories, as_time

MISSING = -1  # the code of a missing label


def code_labels(values: Any) -> tuple[Categories, Array] | None:
    """Return the categories of `values` and each one's code, or None if they are not labels.

    Labels are text, dates or durations. They are sorted, unless their source declares an order.
    """
    # A value cannot come from a library that is not imported, so neither is imported here.
    pl, pd = sys.modules.get("polars"), sys.modules.get("pandas")
    if pl and isinstance(values, pl.Series):
        return _from_polars(values)
    if pd and isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        declared = pd.Categorical(values)
        if declared.ordered and declared.categories.dtype.kind not in "biufMm":
            # The categories need not be strings: `pandas.cut` makes intervals.
            return Categories(np.array(list(map(str, declared.categories)), object)), declared.codes
    if hasattr(getattr(values, "dtype", None), "tz"):  # pandas times with a zone
        values = values.to_numpy(f"datetime64[{values.dtype.unit}]")
    masked = np.ma.getmaskarray(values) if np.ma.isMaskedArray(values) else None
    if isinstance(values, list | tuple):  # NumPy would turn [1, "a"] into text
        return _from_objects(values) if _has_labels(values) else None
    array = as_vector(values if masked is None else values.data, "values")
    if array.dtype.kind in "Mm":
        return _code_sorted(array, np.isnat(array) if masked is None else masked | np.isnat(array))
    if array.dtype.kind in "UT" or (array.dtype == object and _has_labels(array)):
        return _from_objects(array.tolist() if masked is None else values.tolist())
    return None


def as_enum(text: Any) -> Any:
    """Convert a Polars series of text to an Enum of its distinct values, sorted ascending."""
    import polars as pl

    rows = text.to_frame().lazy()  # streaming is several times quicker than a Series' methods
    distinct = rows.unique().collect(engine="streaming").to_series().drop_nulls().cast(pl.String)
    coded = rows.select(pl.first().cast(pl.Enum(distinct.sort())))
    return coded.collect(engine="streaming").to_series()


def _has_labels(values: Any) -> bool:
    first = next((value for value in values if not is_missing(value)), None)
    return isinstance(first, str | DATES | DURATIONS) or _is_stored_as_text(first)


def _is_stored_as_text(value: Any) -> bool:
    """Return whether this is a time of day, or a pandas period or interval."""
    return isinstance(value, datetime.time) or type(value).__name__ in ("Period", "Interval")


def _from_polars(series: Any) -> tuple[Categories, Array] | None:
    import polars as pl

    if series.dtype in (pl.Date, pl.Datetime, pl.Duration):
        return code_labels(series.to_numpy())
    if series.dtype.is_nested() or series.dtype == pl.Binary:
        raise TypeError(f"values must be numbers, text or dates, not {series.dtype}")
    if series.dtype == pl.Time:
        series = series.dt.to_string("%T%.f")
    if series.dtype in (pl.String, pl.Categorical):
        series = as_enum(series)
    if series.dtype != pl.Enum:
        return None
    codes = series.to_physical().cast(pl.Int64).fill_null(MISSING).to_numpy()
    return Categories(np.array(series.dtype.categories.to_list(), object)), codes


def _from_objects(objects: Any) -> tuple[Categories, Array]:
    try:
        distinct = dict.fromkeys(objects, MISSING)
    except TypeError as error:
        raise TypeError(f"values must be numbers, text or dates: {error}") from None
    known = [label for label in distinct if not is_missing(label)]
    if all(isinstance(label, str) or _is_stored_as_text(label) for label in known):
        labels = np.array(list(map(str, known)), object)
    elif any(all(isinstance(label, kind) for label in known) for kind in (DATES, DURATIONS)):
        labels = np.array(list(map(as_time, known)))
    else:
        names = " and ".join(sorted({type(label).__name__ for label in known}))
        raise TypeError(f"values must be all numbers, all text or all dates, not {names}")
    coding, codes = _code_sorted(labels, np.zeros(len(labels), bool))
    distinct.update(zip(known, codes.tolist(), strict=True))
    return coding, np.fromiter(map(distinct.__getitem__, objects), np.int64, len(objects))


def _code_sorted(values: Array, missing: Array) -> tuple[Categories, Array]:
    codes = np.full(len(values), MISSING)
    labels, codes[~missing] = np.unique(values[~missing], return_inverse=True)
    return Categories(labels), codes
