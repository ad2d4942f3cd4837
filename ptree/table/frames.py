"""Handing values to Polars, in which queries return their results."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ptree._util.arrays import Array

if TYPE_CHECKING:
    import polars as pl


def polars_series(values: Array | list[Any]) -> pl.Series:
    """Convert values to a Polars series.

    An array of objects is taken to be text. Polars has fewer units of time than NumPy, so times
    that are not in days or nanoseconds become microseconds.
    """
    import polars as pl

    if isinstance(values, list):
        times = (each for each in values if isinstance(each, np.datetime64 | np.timedelta64))
        if (first := next(times, None)) is None:
            return pl.Series(values, strict=False)
        values = np.array(values, first.dtype)
    if values.dtype == object:
        return pl.Series(values.tolist(), dtype=pl.String)
    if values.dtype.kind in "Mm" and values.dtype not in ("M8[D]", "M8[ns]", "m8[ns]"):
        values = values.astype(f"{values.dtype.kind}8[us]")
    return pl.Series(values)
