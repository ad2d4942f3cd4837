"""Find files in folders and archives, and decode them into text, a block of lines at a time."""

import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ptree.readers._fast_parse import count_lines
from ptree.storage.atomic_write import PathLike

Source = PathLike | zipfile.Path

STDIN = "-"
_LONGEST_LINE = 1 << 20  # characters
_BLOCK = 1 << 22  # characters
_DEEPEST = 3  # how many levels of folders are searched, not counting partitions
_PARTITION = re.compile(r"(/[^/=]+=[^/]*)+$")  # folders such as year=2024/month=9


class Text(NamedTuple):
    """A file's text, in blocks that each end with a newline.

    `head` is the first block. `blocks` yields all of them, that one included, and can be read once.
    """

    head: str
    blocks: Iterator[str]

    def whole(self) -> str:
        """Join all the blocks."""
        return "".join(self.blocks)


@contextmanager
def reading(source: Source, encoding: str = "utf-8") -> Iterator[Text]:
    """Open a file as text. It may be gzipped, in a zip archive, or "-" for standard input.

    A ValueError raised in the `with` block gets the file's name.
    """
    with error_context(source), closing(_blocks(source, encoding)) as blocks:
        head = next(blocks, "\n").removeprefix("\ufeff")
        yield Text(head, chain([head], blocks))


@contextmanager
def error_context(source: Source) -> Iterator[None]:
    """Put the file's name before the message of a ValueError raised in the `with` block."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name_of(source)}: {error}") from None


def name_of(source: Source) -> str:
    return "standard input" if source == STDIN else str(source)


def is_parquet(source: Source) -> bool:
    return str(source).lower().endswith((".parquet", ".pq"))


@contextmanager
def open_bytes(source: Source) -> Iterator[Any]:
    """Open a file for reading bytes, and uncompress it if its name ends in .gz."""
    file: Any
    if source == STDIN:
        file = nullcontext(sys.stdin.buffer)
    else:
        file = (source if isinstance(source, zipfile.Path) else Path(source)).open("rb")
    try:
        with file as raw:
            yield gzip.GzipFile(fileobj=raw) if str(source).lower().endswith(".gz") else raw
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"cannot uncompress it: {error}") from None


@contextmanager
def files_in(path: PathLike, patterns: Sequence[str]) -> Iterator[list[Source]]:
    """Yield the files to read: `path` itself, or those in a folder or a zip that match a pattern.

    The matches must be one file, or the parts of one table. An archive of one file needs no match.
    """
    is_archive = os.fspath(path).lower().endswith(".zip")
    if not is_archive and not os.path.isdir(path):
        yield [path]
        return
    try:
        archive = zipfile.ZipFile(path) if is_archive else None
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path}: cannot uncompress it: {error}") from None
    with archive or nullcontext():
        files = list(_walk(Path(path) if archive is None else zipfile.Path(archive), _DEEPEST))
        groups: dict[tuple[str, str], list[Any]] = {}
        for file in files:
            name = re.sub(r"\.pq$", ".parquet", file.name.lower().removesuffix(".gz"))
            for pattern in (pattern for pattern in patterns if fnmatch(name, pattern)):
                folder = _PARTITION.sub("", str(file.parent).rstrip("/"))
                table = folder, pattern if "*" in pattern else file.name
                groups.setdefault(table, []).append(file)
        if len(groups) > 1:
            firsts = " and ".join(str(group[0]) for group in groups.values())
            raise ValueError(f"{path} has both {firsts}: name the one to read")
        if not groups and not (is_archive and len(files) == 1):
            raise ValueError(f"{path} has none of {', '.join(patterns)}: name the file to read")
        yield next(iter(groups.values()), files)


def _walk(folder: Any, depth: int) -> Iterator[Any]:
    for each in sorted(folder.iterdir(), key=_in_counting_order):
        if each.name.startswith((".", "_")) and "=" not in each.name:
            continue
        if not each.is_dir():
            yield each
        elif depth or "=" in each.name:
            yield from _walk(each, depth - ("=" not in each.name))


def _in_counting_order(path: Any) -> str:
    """Return a sort key that puts month=9 before month=10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def partitions_of(source: Source) -> dict[str, str]:
    """Return the columns and values that a file's folders give, such as {"year": "2024"}."""
    found = _PARTITION.search(f"/{os.path.dirname(str(source))}")
    return dict(part.split("=", 1) for part in found[0].split("/")[1:]) if found else {}


def _blocks(source: Source, encoding: str) -> Generator[str, None, None]:
    lines = 0
    with open_bytes(source) as raw:
        try:
            file = io.TextIOWrapper(raw, encoding)
        except LookupError:
            raise ValueError(f"there is no text encoding {encoding!r}") from None
        try:
            while block := file.read(_BLOCK) + file.readline(_LONGEST_LINE + 1):
                block = block if block.endswith("\n") else block + "\n"
                _check_lines(block, lines)
                yield block
                lines += count_lines(block)
        except UnicodeError as error:
            raise ValueError(
                f"not {encoding.upper()} text ({getattr(error, 'reason', error)}); if it is text, "
                "name its encoding, as in encoding='latin-1'"
            ) from None
        finally:
            file.detach()  # otherwise the wrapper would close standard input


def _check_lines(block: str, lines_before: int) -> None:
    """Refuse a line that is too long. Any such line crosses one of the offsets that are tried."""
    for at in range(0, len(block), _LONGEST_LINE):
        start = block.rfind("\n", 0, at) + 1
        if block.find("\n", at) - start > _LONGEST_LINE:
            line = lines_before + block.count("\n", 0, start) + 1
            raise ValueError(
                f"line {line} is longer than the limit of {_LONGEST_LINE:,} characters"
            )
