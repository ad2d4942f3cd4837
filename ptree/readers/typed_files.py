"""Read the formats whose columns have names and types of their own: Parquet and JSON lines."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from ptree._util.memory import check_free_memory
from ptree.readers._fields import Fields, split_records
from ptree.readers.lazy import pl
from ptree.readers.source import Part, Source, error_context, is_parquet, open_bytes, reading
from ptree.readers.values import distinct_texts

_ISO_DATE = r"\d{4}-\d\d-\d\d"
_MOST_FIELDS = 100  # in a file of just one JSON record
_LONGEST_EVEN = 1 << 29  # characters, which the native parser can count even if each has 4 bytes
_JSON_INTEGER = "-?(?:0|[1-9][0-9]{0,17})"
_JSON_DECIMAL = _JSON_INTEGER + r"(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?"
_PLAIN_NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?$"


class TypedFile(NamedTuple):
    """The names of a file's columns, its number of rows, and a function that reads some columns."""

    names: list[str]
    height: int
    read: Callable[[Sequence[str]], dict[str, pl.Series]]


@contextmanager
def open_typed(source: Source, encoding: str, *, keep_order: bool) -> Iterator[TypedFile]:
    """Open one file. With `keep_order`, Parquet's ordered categories become enumerations.

    A ValueError raised in the `with` block gets the file's name.
    """
    if not is_parquet(source):
        frame = _read_json(source, encoding)
        with error_context(source):
            yield TypedFile(frame.columns, len(frame), lambda _: frame.to_dict())
        return
    with _opening(source) as file:
        height = _count_rows(file)
        # A constant column takes almost no room in a file, and Polars aborts if memory runs out.
        check_free_memory(8 * height, f"reading {source}")
        file.seek(0)
        stored = list(pl.read_parquet_schema(file))
        folders = source.partition if isinstance(source, Part) else {}

        def read(names: Sequence[str]) -> dict[str, pl.Series]:
            chosen = set(names)
            wanted = [at for at, name in enumerate(stored) if name in chosen]
            columns = _read_parquet(file, wanted, keep_order)
            for name in chosen.difference(stored):
                text, texts = folders[name]
                dtype, values = _partition_values(texts)
                columns[name] = pl.Series([values[text]], dtype=dtype).new_from_index(0, height)
            return columns

        yield TypedFile(list(dict.fromkeys([*stored, *folders])), height, read)


def count_rows(source: Source) -> int:
    """Count a Parquet file's rows without reading them."""
    with _opening(source) as file:
        return _count_rows(file)


def _count_rows(file: Any) -> int:
    return int(pl.scan_parquet(file).select(pl.len()).collect().item())


def _read_parquet(file: Any, wanted: list[int], keep_order: bool) -> dict[str, pl.Series]:
    file.seek(0)
    frame = pl.read_parquet(file, columns=wanted or None)
    columns = {column.name: _narrowed(column) for column in frame}
    if keep_order and any(dtype == pl.Categorical for dtype in frame.dtypes):
        for name, categories in _ordered_categories(file).items():
            if name in columns:
                columns[name] = columns[name].cast(pl.String).cast(pl.Enum(categories))
    return columns


@contextmanager
def _opening(source: Source) -> Iterator[Any]:
    with error_context(source), open_bytes(source) as file, _as_value_error("Parquet"):
        yield file


@contextmanager
def _as_value_error(format_name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(f"cannot read it as {format_name}: {str(error)[:200]}") from None


def _narrowed(column: pl.Series) -> pl.Series:
    """Databases export integers as DECIMAL(38,0)."""
    if isinstance(column.dtype, pl.Decimal) and column.dtype.scale == 0:
        with suppress(pl.exceptions.PolarsError):
            return column.cast(pl.Int64)
    return column


def _ordered_categories(file: Any) -> dict[str, list[str]]:
    """Return the categories of each ordered column. Polars does not read their order."""
    file.seek(0)
    if not find_spec("pyarrow"):
        described = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
        if any((each["metadata"] or {}).get("ordered") for each in described.get("columns", [])):
            raise ValueError("its ordered categories need PyArrow: pip install pyarrow")
        return {}
    from pyarrow import parquet

    reader = parquet.ParquetFile(file)
    names = [each.name for each in reader.schema_arrow if getattr(each.type, "ordered", False)]
    table = reader.read(names, use_threads=False)
    return {name: table[name].combine_chunks().dictionary.to_pylist() for name in names}


@lru_cache(maxsize=16)
def _partition_values(texts: frozenset[str | None]) -> tuple[Any, dict[str | None, Any]]:
    """Return the type that suits all the folders' values of one column, and each value in it."""
    text = pl.Series(list(texts), dtype=pl.String)
    values = text
    with suppress(pl.exceptions.PolarsError):
        if text.str.contains(_PLAIN_NUMBER).all():
            values = text.cast(pl.Float64 if text.str.contains(r"\.").any() else pl.Int64)
        elif text.str.contains("(?i)^(true|false)$").all():
            values = text.str.to_lowercase() == "true"
        elif text.str.contains(f"^{_ISO_DATE}$").all():
            values = text.str.to_date("%F")
        elif text.str.contains(f"^{_ISO_DATE}[T ]").all():
            values = text.str.to_datetime(time_unit="us", time_zone="UTC").dt.replace_time_zone(
                None
            )
    return values.dtype, dict(zip(text, values, strict=True))


def _read_json(source: Source, encoding: str) -> pl.DataFrame:
    with reading(source, encoding, is_json=True) as text, _as_value_error("JSON"):
        if not re.match(r"\s*(\[\s*)?\{", text.head):
            raise ValueError("it does not start with a JSON record")
        whole = text.whole()
        if (frame := _read_even_records(whole)) is not None:
            return frame
        data = whole.encode()
        del whole
        if re.match(r"\s*\[", text.head):
            return pl.read_json(io.BytesIO(data), infer_schema_length=None)
        if b"\n" not in data.strip() and not _is_record(data):
            raise ValueError("it is one JSON object, but a record on each line is needed")
        try:
            return pl.read_ndjson(data, infer_schema_length=None)
        except pl.exceptions.PolarsError:
            _refuse_bad_line(data)
            raise


def _read_even_records(text: str) -> pl.DataFrame | None:
    """Read lines that all have the same keys, each with one plain type, or return None.

    Polars would parse every line twice, the first time to infer the types.
    """
    end = text.index("\n")
    if not end + 1 < len(text) < _LONGEST_EVEN:
        return None
    try:
        names = list(json.loads(text[:end]).keys())
        keys = [f"{json.dumps(name, ensure_ascii=False)}:".encode() for name in names]
    except (ValueError, AttributeError, RecursionError):
        return None
    if not keys or (fields := split_records(text, [b"{" + keys[0], *keys[1:]])) is None:
        return None
    columns = {name: _json_column(fields, at) for at, name in enumerate(names)}
    return None if any(each is None for each in columns.values()) else pl.DataFrame(columns)


def _json_column(fields: Fields, column: int) -> pl.Series | None:
    """Return the values of one key, or None unless they are valid and of one plain type."""
    if (numbers := fields.numbers(column, b"i")) is not None:
        return pl.Series(numbers)
    text = pl.Series(fields.strings(column))
    if (is_null := text == "null").any():
        text = text.set(is_null, None)
    if is_null.all():
        return pl.Series(dtype=pl.Null).extend_constant(None, len(text))
    if text.str.starts_with('"').all():
        if not text.str.contains(r"[\\\x00-\x1f]").any():
            return text.str.strip_chars('"')
        with suppress(pl.exceptions.PolarsError):
            return text.str.json_decode(pl.String)
    values, spread = distinct_texts(text)
    for pattern, dtype in (_JSON_INTEGER, pl.Int64), (_JSON_DECIMAL, pl.Float64):
        if values.str.contains(f"^{pattern}$").all():
            return spread(values.cast(dtype))
    return text == "true" if values.is_in(["true", "false"]).all() else None


def _refuse_bad_line(data: bytes) -> None:
    """Polars does not say which line it could not parse. Python writes NaN, which JSON lacks."""
    for number, line in enumerate(data.split(b"\n"), 1):
        try:
            json.loads(line.strip() or "{}", parse_constant=int).keys()
        except (ValueError, AttributeError, RecursionError):
            start = line[:60].decode(errors="replace")
            raise ValueError(f"line {number}, {start!r}, is not a whole record of JSON") from None


def _is_record(data: bytes) -> bool:
    """Tell a single row from a whole table or mapping that was saved as one object."""
    values = json.loads(data).values()
    return len(values) <= _MOST_FIELDS and not all(isinstance(v, dict | list) for v in values)
