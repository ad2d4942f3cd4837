"""Read Parquet files, including those of a table that is partitioned into folders."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from ptree.readers.lazy import pl
from ptree.readers.source import Source, error_context, open_bytes, partitions_of
from ptree.readers.values import typed_ids

_NULL = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(source: Source) -> pl.DataFrame:
    """Read one file. A folder above it such as `year=2024` gives a column that the file lacks."""
    with _opening(source) as file:
        frame = pl.read_parquet(file)
    for name, text in partitions_of(source).items():
        if name not in frame:
            one_row = pl.Series(name, [None if text == _NULL else unquote(text)], pl.String)
            value = typed_ids(one_row.to_frame(), name, None)
            frame = frame.with_columns(value.new_from_index(0, len(frame)))
    return frame


def count_rows(source: Source) -> int:
    """Count a file's rows without reading them."""
    with _opening(source) as file:
        return int(pl.scan_parquet(file).select(pl.len()).collect().item())


@contextmanager
def _opening(source: Source) -> Iterator[Any]:
    with error_context(source), open_bytes(source) as file:
        try:
            yield file
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise ValueError(f"cannot read it as Parquet: {error}") from None
