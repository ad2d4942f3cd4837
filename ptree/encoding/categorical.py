"""Dictionary encoding of text, dates and durations from NumPy, pandas, Polars or Python."""

import datetime
import itertools
import sys
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ptree._util.arrays import Array, as_vector, is_missing
from ptree._util.factorize import factorize_strings
from ptree.encoding.encodings import DATES, DURATIONS, Categories, as_time
from ptree.parallel.chunking import chunks
from ptree.parallel.fork import check_polars_threads
from ptree.parallel.threads import run, run_all

MISSING = -1  # the code of a missing label
_CHUNK = 1 << 16  # this many strings are hashed or sorted in well under a tenth of a second
_SAMPLE_STEP = 256


def code_labels(values: Any) -> tuple[Categories, Array] | None:
    """Return the categories of `values` and each one's code, or None if they are not labels.

    Labels are text, dates or durations. They are sorted, unless their source declares an order.
    """
    # A value cannot come from a library that is not imported, so neither is imported here.
    pl, pd = sys.modules.get("polars"), sys.modules.get("pandas")
    if pl and isinstance(values, pl.Series):
        return _from_polars(values.alias(""))  # Polars would take a name like ^a$ for a pattern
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
        return _from_objects(array if masked is None else values)
    return None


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
        check_polars_threads()
        labels, codes = factorize_strings(series.cast(pl.String))
        return Categories(labels), codes
    if series.dtype != pl.Enum:
        return None
    check_polars_threads()
    codes = series.to_physical().cast(pl.Int64).fill_null(MISSING).to_numpy()
    return Categories(np.array(series.dtype.categories.to_list(), object)), codes


def _from_objects(objects: Any) -> tuple[Categories, Array]:
    """Code a list or an array of labels.

    A call that loops over Python objects holds the GIL, and so delays Ctrl-C until it ends. Each
    such call here is given only a chunk.
    """
    # Each new label takes the next number. With None, a key that is not a string, the dict stores
    # its keys' hashes, and so grows without reading every string again.
    numbers: dict[Any, int] = defaultdict(itertools.count(1).__next__, {None: 0})
    try:
        numbered = _look_up(numbers, objects)
    except TypeError as error:
        raise TypeError(f"values must be numbers, text or dates: {error}") from None
    known = [label for label in numbers if not is_missing(label)]
    codes = np.full(len(numbers), MISSING, np.int32)
    if all(type(label) is str for label in known):
        coding, start = Categories(np.empty(len(known), object)), 0
        for part in _sorted_in_parts(known):
            coding.labels[start : start + len(part)] = part
            codes[_look_up(numbers, part)] = np.arange(start, start + len(part))
            start += len(part)
    else:
        coding, codes[_look_up(numbers, known)] = _code_others(known)
    return coding, codes[numbered]


def _code_others(known: list[Any]) -> tuple[Categories, Array]:
    """Code distinct labels that are not all plain strings."""
    if all(isinstance(label, str) or _is_stored_as_text(label) for label in known):
        return _from_objects([str.__str__(str(label)) for label in known])
    if any(all(isinstance(label, kind) for label in known) for kind in (DATES, DURATIONS)):
        return _code_sorted(np.array(list(map(as_time, known))), np.zeros(len(known), bool))
    names = " and ".join(sorted({type(label).__name__ for label in known}))
    raise TypeError(f"values must be all numbers, all text or all dates, not {names}")


def _look_up(numbers: dict[Any, int], labels: Any) -> Array:
    """Return the number of each label in a list or an array."""
    found, remaining = np.empty(len(labels), np.int32), iter(labels)

    def fill(chunk: slice) -> None:
        # A list is not sliced, because that would touch every string twice more.
        part = labels[chunk].tolist() if isinstance(labels, np.ndarray) else remaining
        found[chunk] = np.fromiter(map(numbers.__getitem__, part), np.int32, len(found[chunk]))

    run_all(fill, chunks(len(labels), _CHUNK), threads=1)
    return found


def _sorted_in_parts(labels: list[str]) -> Iterator[list[str]]:
    """Yield distinct strings in ascending order, a short list at a time. This is a sample sort."""
    runs = run_all(lambda chunk: sorted(labels[chunk]), chunks(len(labels), _CHUNK), threads=1)
    sample = sorted(label for each in runs for label in each[::_SAMPLE_STEP])
    bounds = sample[:: _CHUNK // _SAMPLE_STEP][1:]
    cuts = [[0, *(bisect(each, bound) for bound in bounds), len(each)] for each in runs]

    def merged(index: int) -> list[str]:
        pieces = (each[at[index] : at[index + 1]] for each, at in zip(runs, cuts, strict=True))
        return sorted(itertools.chain.from_iterable(pieces))

    return run(merged, range(len(bounds) + 1), threads=1)


def _code_sorted(values: Array, missing: Array) -> tuple[Categories, Array]:
    codes = np.full(len(values), MISSING)
    labels, codes[~missing] = np.unique(values[~missing], return_inverse=True)
    return Categories(labels), codes
