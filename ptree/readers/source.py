"""Find files in folders and archives, and decode them into text, a block of lines at a time."""

import codecs
import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import chain
from lzma import LZMAError
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import unquote

from ptree._util.memory import check_free_memory
from ptree.readers import excel
from ptree.readers._fast_parse import count_lines
from ptree.storage.atomic_write import PathLike

STDIN = "-"
_LONGEST_LINE = 1 << 20  # characters
_BLOCK = 1 << 21  # characters
_DEEPEST = 3  # how many levels of folders are searched, not counting partitions
_PARTITION = re.compile(r"(/[^/=]+=[^/]*)+$")  # folders such as year=2024/month=9
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = "_delta_log", ".hoodie", "metadata/*.metadata.json"

_PARQUET = re.compile(r"\.(parquet|parq|pqt?)(\.(gz|gzip|snappy|zstd?|br|lz4))?$", re.IGNORECASE)
_JSON = re.compile(r"\.(json|jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
_EXCEL = re.compile(r"\.(xls[xmb]?|ods)(\.gz)?$", re.IGNORECASE)
_TAR = re.compile(r"\.(tar(\.(gz|bz2|xz|zst))?|tgz)$", re.IGNORECASE)
_GZIP_SIGNATURE = b"\x1f\x8b"
_SIGNATURES = (*excel.SIGNATURES, _GZIP_SIGNATURE, b"PAR1\x15", b"BZh91AY", b"(\xb5/\xfd", b"%PDF-")
_CONTROL_CODES = frozenset([*range(9), *range(14, 27)])  # text has very few of these
_WIDE_UTF_8 = re.compile(rb"[\xc2-\xf4]")  # the first byte of a letter outside ASCII
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:(.*[]}],?|.*,|.*[\[{])[ \t]*\n')
_BY_NAME = "a file's name must give its format: .gz, .zip, .parquet, .jsonl or .xlsx"

# What must stay free as a file is read: a margin for the parsers, and the least that a row needs
# after it is parsed. Polars aborts the process if an allocation fails.
_MARGIN_BYTES, _BYTES_PER_ROW = 256 << 20, 16
_COPIES_OF_WHOLE_TEXT = 3
_BLOCKS_PER_CHECK = 4  # A look at the free memory takes a millisecond.


@dataclass(frozen=True)
class Part:
    """A Parquet file of a table that is partitioned into folders such as `year=2024`.

    For each column that the folders give, `partition` has this file's value and every file's.
    """

    file: Any
    partition: dict[str, tuple[str | None, frozenset[str | None]]]

    def __str__(self) -> str:
        return str(self.file)


Source = PathLike | zipfile.Path | Part
Sources = Source | Sequence[Source]


class Text(NamedTuple):
    """A file's text, in blocks that each end with a newline.

    `head` is the first block. `blocks` yields all of them, that one included, and can be read once.
    """

    head: str
    blocks: Iterator[str]

    @classmethod
    def of(cls, text: str) -> "Text":
        """Cut text that is in memory, and ends with a newline, so that threads can share it."""

        def blocks(start: int = 0) -> Iterator[str]:
            while start < len(text):
                end = text.find("\n", start + _BLOCK) + 1 or len(text)
                yield text[start:end]
                start = end

        return cls(next(blocks(), text), blocks())

    def whole(self) -> str:
        """Join all the blocks."""
        blocks, size = [], 0
        for block in self.blocks:
            blocks.append(block)
            size += len(block)
            check_free_memory(_COPIES_OF_WHOLE_TEXT * size, "reading the text")
        return "".join(blocks)


@contextmanager
def reading(
    source: Source, encoding: str = "utf-8", sheet: str | None = None, *, is_json: bool = False
) -> Iterator[Text]:
    """Open a file as text. It may be gzipped, in a zip, an Excel sheet, or "-" for standard input.

    A ValueError raised in the `with` block gets the file's name.
    """
    with files_in(source, ()) as (file, *others), error_context(file):
        if others:
            raise ValueError("this kind of file is read one at a time")
        if not is_json and has_types(file):
            raise ValueError("it has named columns, so it is not read as lines of text")
        with closing(_blocks(file, encoding, sheet, is_json)) as blocks:
            head = next(blocks, "\n")
            yield Text(head, chain([head], blocks))


@contextmanager
def error_context(source: Sources) -> Iterator[None]:
    """Put the file's name before the message of a ValueError raised in the `with` block."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name_of(source)}: {error}") from None


def name_of(source: Sources) -> str:
    """Return what a message calls a file, or several."""
    first, *others = _listed(source)
    name = "standard input" if first == STDIN else str(first)
    return f"{name} and {len(others)} more" if others else name


def _listed(source: Sources) -> Sequence[Any]:
    sources = source if isinstance(source, list | tuple) else [source]
    if not sources:
        raise ValueError("the list of files is empty")
    return sources


def is_parquet(source: Source) -> bool:
    """Tell whether a file is Parquet. Hive gives its files no suffix, so those are looked into."""
    if isinstance(source, Part) or _PARQUET.search(str(source)):
        return True
    file = _as_path(source)
    if source == STDIN or file.suffix or not file.is_file():
        return False
    with error_context(source), open_bytes(source) as raw:
        return bool(raw.read(5) == b"PAR1\x15")


def has_types(source: Sources) -> bool:
    """Tell whether a path holds Parquet or JSON, whose columns have names and types."""
    with files_in(_listed(source)[0], ["*.parquet"]) as (file, *_):
        return is_parquet(file) or bool(_JSON.search(str(file)))


def _as_path(source: Source) -> Any:
    file = source.file if isinstance(source, Part) else source
    return file if isinstance(file, zipfile.Path) else Path(file)


@contextmanager
def open_bytes(source: Source) -> Iterator[Any]:
    """Open a file for reading bytes, and uncompress it if its name ends in .gz."""
    name = str(source).lower()
    if source == STDIN and sys.stdin is None:
        raise ValueError("it is closed")
    file: Any
    try:
        file = nullcontext(sys.stdin.buffer) if source == STDIN else _as_path(source).open("rb")
    except (RuntimeError, zipfile.BadZipFile) as error:  # encrypted, or packed by Deflate64
        raise ValueError(f"cannot uncompress it, so unzip it first: {error}") from None
    try:
        with file as raw:
            if _TAR.search(name):
                raise ValueError("it is a tar archive: unpack it, and name the file or its folder")
            is_gzipped = name.endswith(".gz")
            if is_gzipped and _PARQUET.search(name):  # the name may tell of the pages' compression
                is_gzipped = raw.peek(2).startswith(_GZIP_SIGNATURE)
            yield gzip.GzipFile(fileobj=raw) if is_gzipped else raw
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, LZMAError, EOFError) as error:
        raise ValueError(f"cannot uncompress it: {error}") from None


@contextmanager
def files_in(paths: Sources, patterns: Sequence[str]) -> Iterator[list[Source]]:
    """Yield the files to read, for a path or a list of paths.

    A folder or a zip stands for its files that match a pattern, which must be one file or the parts
    of one table. Failing that, it stands for its Parquet, or for an archive's only file. The
    pattern "*.parquet" matches every name that Parquet goes by.
    """
    with ExitStack() as archives:
        yield [file for path in _listed(paths) for file in _files_in(path, patterns, archives)]


def _files_in(path: Any, patterns: Sequence[str], archives: ExitStack) -> list[Any]:
    if isinstance(path, Part | zipfile.Path):
        return [path]
    is_archive = os.fspath(path).lower().endswith(".zip") and not os.path.isdir(path)
    if not is_archive and not os.path.isdir(path):
        return [path]
    try:
        root = zipfile.Path(archives.enter_context(zipfile.ZipFile(path))) if is_archive else path
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise ValueError(f"{path}: cannot uncompress it: {error}") from None
    root = _as_path(root)
    if not is_archive:  # the folder may be one partition of a table
        table = Path(_PARTITION.sub("", root.absolute().as_posix()) or "/")
        for entry in chain(*map(table.glob, _TABLE_LOGS)):
            _refuse_table_log(entry)
    files = list(_walk(root, _DEEPEST))
    groups = _grouped(files, root, patterns) or _grouped(files, root, ["*.parquet"])
    if len(groups) > 1:
        firsts = " and ".join(str(group[0]) for group in groups.values())
        raise ValueError(f"{path} has both {firsts}: name the one to read")
    if not groups and not (is_archive and len(files) == 1):
        lacks = f"none of {', '.join(patterns)}" if patterns else f"{len(files)} files"
        raise ValueError(f"{path} has {lacks}: name the file to read")
    files = next(iter(groups.values()), files)
    return _as_parts(files, root) if is_parquet(files[0]) else files


def _grouped(files: list[Any], root: Any, patterns: Sequence[str]) -> dict[Any, list[Any]]:
    """Group the files that match a pattern by the table that they are parts of."""
    groups: dict[tuple[str, str], list[Any]] = {}
    for file in files:
        name = ".parquet" if is_parquet(file) else file.name.lower().removesuffix(".gz")
        for pattern in (pattern for pattern in patterns if fnmatch(name, pattern)):
            table = _PARTITION.sub("", _folder_of(file, root))
            groups.setdefault((table, pattern if "*" in pattern else file.name), []).append(file)
    return groups


def _walk(folder: Any, depth: int) -> Iterator[Any]:
    for each in sorted(folder.iterdir(), key=_in_counting_order):
        if each.name.startswith((".", "_")) or each.name.endswith(".json"):
            _refuse_table_log(each)
        if each.name.startswith((".", "_")) and "=" not in each.name:
            continue
        if not each.is_dir():
            yield each
        elif depth or "=" in each.name:
            yield from _walk(each, depth - ("=" not in each.name))


def _refuse_table_log(entry: Any) -> None:
    if any(map(PurePath(str(entry)).match, _TABLE_LOGS)):
        raise ValueError(
            f"{entry} is the log of a Delta, Iceberg or Hudi table, whose files keep deleted "
            "rows: read the table with its own library, and pass the frame or save it anew"
        )


def _in_counting_order(path: Any) -> str:
    """Return a sort key that puts month=9 before month=10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def _folder_of(file: Any, root: Any) -> str:
    """Return the folders between `root` and a file, as in "/sales/year=2024"."""
    inside = file.at if isinstance(file, zipfile.Path) else file.relative_to(root).as_posix()
    return f"/{inside}".rpartition("/")[0]


def _as_parts(files: list[Any], root: Any) -> list[Part]:
    """Only the folders below the one that was named give columns, as in Polars and pandas."""
    partitions: list[dict[str, str | None]] = []
    for file in files:
        found = _PARTITION.search(_folder_of(file, root))
        pairs = re.findall("/([^=]+)=([^/]*)", found[0] if found else "")
        partitions.append(
            {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, v in pairs}
        )
    names = set().union(*partitions)
    texts = {name: frozenset(each.get(name) for each in partitions) for name in names}
    return [
        Part(file, {name: (text, texts[name]) for name, text in partition.items()})
        for file, partition in zip(files, partitions, strict=True)
    ]


def _blocks(
    source: Source, encoding: str, sheet: str | None, is_json: bool
) -> Generator[str, None, None]:
    lines = size = 0
    with _open_text(source, encoding, sheet) as file:
        while block := file.read(_BLOCK) + file.readline(-1 if is_json else _LONGEST_LINE + 1):
            block = block if block.endswith("\n") else block + "\n"
            if not size:
                if problem := _why_not_text(block[:4096].encode("latin-1", "replace")):
                    raise ValueError(problem)
                if block.startswith(codecs.BOM_UTF8.decode("latin-1")):
                    raise ValueError("it is UTF-8 text: pass encoding='utf-8'")
                block = block.removeprefix("\ufeff")
                if not is_json and _JSON_START.match(block):
                    raise ValueError(f"it looks like JSON, and {_BY_NAME}")
            if not is_json:
                _check_lines(block, lines)
            yield block
            lines, size = lines + count_lines(block), size + len(block)
            if size % (_BLOCKS_PER_CHECK * _BLOCK) < len(block):
                needed = min(8 * size, _MARGIN_BYTES) + _BYTES_PER_ROW * lines
                check_free_memory(needed, f"reading {name_of(source)} beyond line {lines:,}")


@contextmanager
def _open_text(source: Source, encoding: str, sheet: str | None) -> Iterator[io.TextIOBase]:
    with open_bytes(source) as raw:
        # Some programs give the name .xls to delimited text.
        if _EXCEL.search(str(source)) and raw.peek(4).startswith(excel.SIGNATURES):
            yield io.StringIO(excel.sheet_as_text(raw.read(), sheet), newline=None)
            return
        refuse_sheet(sheet)
        try:
            file = io.TextIOWrapper(raw, encoding)
        except LookupError:
            raise ValueError(f"there is no text encoding {encoding!r}") from None
        try:
            yield file
        except UnicodeError as error:
            raise ValueError(_why_undecodable(error, encoding)) from None
        finally:
            file.detach()  # otherwise the wrapper would close standard input


def refuse_sheet(sheet: str | None) -> None:
    """Raise ValueError if a sheet was named, for a file that is not a workbook."""
    if sheet is not None:
        raise ValueError("it is not an Excel workbook, so it takes no sheet=")


def _why_undecodable(error: UnicodeError, encoding: str) -> str:
    content, at = getattr(error, "object", b""), getattr(error, "start", 0)
    problem = f"not {encoding.upper()} text ({getattr(error, 'reason', error)})"
    # Other encodings seldom pass for UTF-8, and Latin-1 would garble the letters that are whole.
    if getattr(error, "encoding", "") == "utf-8" and len(_WIDE_UTF_8.findall(content[:at])) > 3:
        advice = f"the rest is, so correct {content[max(0, at - 20) : at + 5]!r}"
    else:
        advice = "if it is text, name its encoding, as in encoding='latin-1'"
    return _why_not_text(content[:4096]) or f"{problem}; {advice}"


def _why_not_text(start: bytes) -> str | None:
    """Latin-1 decodes any bytes, so it must be neither advised nor obeyed for these files."""
    marks = {
        "utf-32": start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)),
        "utf-16": start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)),
        "utf-16-le": re.match(rb"([\t-~]\0){4}", start),
        "utf-16-be": re.match(rb"(\0[\t-~]){4}", start),
    }
    if encoding := next(filter(marks.get, marks), None):
        return f"it is {encoding.upper()} text: pass encoding={encoding!r}"
    is_tar = start[257:262] == b"ustar"
    if start.startswith(_SIGNATURES) or is_tar or len(_CONTROL_CODES.intersection(start)) > 3:
        return f"it is not text, and {_BY_NAME}"
    return None


def _check_lines(block: str, lines_before: int) -> None:
    """Refuse a line that is too long. Any such line crosses one of the offsets that are tried."""
    for at in range(0, len(block), _LONGEST_LINE):
        start = block.rfind("\n", 0, at) + 1
        if block.find("\n", at) - start > _LONGEST_LINE:
            line = lines_before + block.count("\n", 0, start) + 1
            raise ValueError(
                f"line {line} is longer than the limit of {_LONGEST_LINE:,} characters"
            )
