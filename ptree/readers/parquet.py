"""Parquet files, with the columns that their folders' names hold."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from ptree.readers.delimited import typed_ids
from ptree.readers.source import Source, error_context, open_bytes, partitions_of

if TYPE_CHECKING:
    import polars as pl

_NULL = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(source: Source) -> pl.DataFrame:
    """Under a folder such as year=2024, a file need not hold that column itself."""
    import polars as pl

    with _opening(source) as file:
        frame = pl.read_parquet(file)
    for name, text in partitions_of(source).items():
        if name not in frame:
            one = pl.DataFrame(
                {name: [None if text == _NULL else unquote(text)]}, {name: pl.String}
            )
            frame = frame.with_columns(typed_ids(one, name, None).new_from_index(0, len(frame)))
    return frame


def count_rows(source: Source) -> int:
    import polars as pl

    with _opening(source) as file:
        return int(pl.scan_parquet(file).select(pl.len()).collect().item())


@contextmanager
def _opening(source: Source) -> Iterator[Any]:
    import polars as pl

    with error_context(source), open_bytes(source) as file:
        try:
            yield file
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise ValueError(f"cannot read it as Parquet: {error}") from None
