"""Read the formats whose columns have names and types of their own: Parquet and JSON lines."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from ptree._util.memory import check_free_memory
from ptree.readers.lazy import pl
from ptree.readers.source import Part, Source, error_context, is_parquet, open_bytes, reading

_ISO_DATE = r"\d{4}-\d\d-\d\d"
_MOST_FIELDS = 100  # in a file of just one JSON record
_SAMPLED_BYTES = 1 << 16
_JSON_VALUES = {
    "Int64": "-?[0-9]{1,18}",
    "Float64": r"-?[0-9]{1,18}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?",
    "Boolean": "true|false",
    "String": r'"(?:[^"\\\n]|\\.)*"',
}
_PLAIN_NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?$"


def read_typed(source: Source, encoding: str, *, keep_order: bool) -> pl.DataFrame:
    """Read one file. With `keep_order`, Parquet's ordered categories become enumerations."""
    return _read_parquet(source, keep_order) if is_parquet(source) else _read_json(source, encoding)


def count_rows(source: Source) -> int:
    """Count a Parquet file's rows without reading them."""
    with _opening(source) as file:
        return _count_rows(file)


def _count_rows(file: Any) -> int:
    return int(pl.scan_parquet(file).select(pl.len()).collect().item())


def _read_parquet(source: Source, keep_order: bool) -> pl.DataFrame:
    with _opening(source) as file:
        # A constant column takes almost no room in a file, and Polars aborts if memory runs out.
        check_free_memory(8 * _count_rows(file), f"reading {source}")
        file.seek(0)
        frame = pl.read_parquet(file)
        columns = {column.name: _narrowed(column) for column in frame}
        if keep_order and any(dtype == pl.Categorical for dtype in frame.dtypes):
            for name, categories in _ordered_categories(file).items():
                columns[name] = columns[name].cast(pl.String).cast(pl.Enum(categories))
    for name, (text, texts) in source.partition.items() if isinstance(source, Part) else ():
        if name not in columns:
            dtype, values = _partition_values(texts)
            columns[name] = pl.Series([values[text]], dtype=dtype).new_from_index(0, len(frame))
    return pl.DataFrame(columns)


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
        data = text.whole().encode()
        if re.match(r"\s*\[", text.head):
            return pl.read_json(io.BytesIO(data), infer_schema_length=None)
        if b"\n" not in data.strip() and not _is_record(data):
            raise ValueError("it is one JSON object, but a record on each line is needed")
        try:
            return pl.read_ndjson(data, schema=_even_schema(data), infer_schema_length=None)
        except pl.exceptions.PolarsError:
            _refuse_bad_line(data)
            raise


def _even_schema(data: bytes) -> pl.Schema | None:
    """Return the first records' types, if every record has just those fields, of those types.

    This check is several times quicker than Polars' inference from all the records.
    """
    head_end = data.find(b"\n", _SAMPLED_BYTES) + 1
    if not 0 < head_end < len(data) < 2**31:
        return None
    schema = pl.read_ndjson(data[:head_end], infer_schema_length=None).schema
    fields = [
        f'"{pl.escape_regex(name)}": ?(?:{_JSON_VALUES[str(dtype)]}|null)'
        for name, dtype in schema.items()
        if str(dtype) in _JSON_VALUES and json.dumps(name, ensure_ascii=False) == f'"{name}"'
    ]
    if not 0 < len(fields) == len(schema) <= _MOST_FIELDS:
        return None
    records = rf"\A(?:\{{{', ?'.join(fields)}\}}\n)*\z"
    return schema if pl.Series([data]).cast(pl.String).str.contains(records)[0] else None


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
