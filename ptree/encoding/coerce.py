"""Converting numbers from any library to a NumPy array and a mask of the missing ones."""

from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from ptree._util.arrays import Array, as_vector, is_missing
from ptree.encoding.fixed_point import EXACT_IN_FLOAT


def as_numbers(values: Any, name: str, exact: bool = False) -> tuple[Array, Array | None]:
    """`values` as booleans, integers or floats, and a mask if any is NaN, null or masked.

    With `exact`, a Decimal that no float prints as is an error.
    """
    missing = None
    if hasattr(values, "fill_null") and (values.dtype.is_decimal() or "128" in str(values.dtype)):
        values = values.to_list()
    elif str(getattr(values, "dtype", "")) == "category" and values.isna().any():
        values = values.astype(object)
    if isinstance(values, np.ma.MaskedArray):
        values, missing = values.data, np.ma.getmaskarray(values)
    elif hasattr(values, "fill_null") and (
        values.dtype.is_integer() or str(values.dtype) == "Boolean"
    ):
        # Polars and pandas would hand over integers with nulls as floats, losing digits.
        values, missing = values.fill_null(strategy="zero"), np.asarray(values.is_null())
    elif getattr(values, "hasnans", False) and values.dtype.kind in "iub":
        values, missing = values.fillna(values.dtype.type(0)), np.asarray(values.isna())
    array = as_vector(values, name)
    if array.dtype == object or (isinstance(values, list | tuple) and _lost_digits(array)):
        objects = list(values)
        for value in objects if exact else ():
            if (
                isinstance(value, Decimal)
                and not value.is_nan()
                and Decimal(repr(float(value))) != value
            ):
                raise ValueError(
                    f"{value} has too many digits: round it, or scale it to an integer"
                )
        array, absent = _from_objects(objects, name)
        missing = absent if missing is None else missing | absent
    if array.dtype.kind not in "biuf":
        found = "text" if array.dtype.kind in "UST" else array.dtype
        raise TypeError(f"{name} must be numbers, not {found}")
    if array.dtype.kind == "f":
        missing = np.isnan(array) if missing is None else missing | np.isnan(array)
    return array, missing if missing is not None and missing.any() else None


def _lost_digits(array: Array) -> bool:
    """NumPy makes floats of a list that has large integers beside NaN, or of both signednesses."""
    return array.dtype.kind == "f" and bool((np.abs(array) >= np.float64(EXACT_IN_FLOAT)).any())


def _from_objects(objects: list[Any], name: str) -> tuple[Array, Array]:
    missing = np.array(list(map(is_missing, objects)), bool)
    known = [0 if absent else value for value, absent in zip(objects, missing, strict=True)]
    if not missing.all() and all(
        isinstance(objects[at], bool | np.bool) for at in np.flatnonzero(~missing)
    ):
        return np.array(known, bool), missing
    if not all(isinstance(value, int | np.integer) for value in known):
        return np.array(
            [float(v) if isinstance(v, Decimal | Fraction) else v for v in known]
        ), missing
    try:
        whole = list(map(int, known))
        return np.array(whole, np.int64 if min(whole, default=0) < 0 else np.uint64), missing
    except OverflowError:
        raise ValueError(f"{name} must fit in 64 bits") from None
