"""From a file to its text."""

import gzip
import io
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from ptree.storage import PathLike

Source = PathLike | zipfile.Path
STDIN = "-"


def read_text(source: Source, encoding: str = "utf-8") -> str:
    """The whole text, with no byte-order mark and a newline at the end."""
    with open_text(source, encoding) as file:
        text = file.read().removeprefix("\ufeff")
    return text if text.endswith("\n") else text + "\n"


@contextmanager
def open_text(source: Source, encoding: str) -> Iterator[io.TextIOWrapper]:
    """A file, one in a zip archive, one whose name ends in .gz, or "-" for standard input."""
    try:
        with _open(source) as raw, io.TextIOWrapper(raw, encoding) as file:
            yield file
    except UnicodeError as error:
        raise ValueError(
            f"{name_of(source)}: not {encoding.upper()} text ({getattr(error, 'reason', error)}); "
            "name its encoding, as in encoding='latin-1'"
        ) from None
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{name_of(source)}: cannot uncompress it: {error}") from None
    except LookupError as error:
        if type(error) is LookupError:
            raise ValueError(f"there is no text encoding {encoding!r}") from None
        raise


def name_of(source: Source) -> str:
    return "standard input" if source == STDIN else str(source)


@contextmanager
def blaming(source: Source) -> Iterator[None]:
    """A ValueError in the block gets the file's name."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name_of(source)}: {error}") from None


def is_parquet(source: Source) -> bool:
    return str(source).lower().endswith((".parquet", ".pq"))


def _open(source: Source) -> BinaryIO:
    if isinstance(source, zipfile.Path):
        return cast(BinaryIO, source.open("rb"))
    if source == STDIN:
        return io.BytesIO(sys.stdin.buffer.read())
    if os.fspath(source).lower().endswith(".gz"):
        return cast(BinaryIO, gzip.open(source))
    return Path(source).open("rb")
