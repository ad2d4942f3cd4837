"""Finding the Parquet files that shards are built from, on a disk or on an object store."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from ptree.parallel.threads import run_all
from ptree.readers.source import Part, Sources, files_in, is_parquet, name_of
from ptree.readers.typed_files import count_rows
from ptree.storage.remote import Remote, fetched, read_range, standing_for

_SIGNATURE_BYTES = 5  # by which a file with no suffix is known as Parquet
_TAIL_BYTES = 8  # the length of the footer, and the signature again
_REQUESTS = 16  # at a time


def find_parquet_files(sources: list[Any]) -> tuple[list[Part], int]:
    """Return the files that have rows, with paths that suit any worker, and their total rows."""
    counted = [
        each
        for source in sources
        for each in (_find_remote(source) if isinstance(source, Remote) else _find_local(source))
    ]
    if not any(n_rows for _, n_rows in counted):
        raise ValueError(f"{name_of(sources)} has no rows")
    return [file for file, n_rows in counted if n_rows], sum(n_rows for _, n_rows in counted)


@contextmanager
def readable(part: Part) -> Iterator[Part]:
    """Yield the same part as a local file."""
    with fetched(part.file) as file:
        yield Part(file, part.partition)


def _find_local(source: Sources) -> list[tuple[Part, int]]:
    Path(str(source)).stat()  # This raises the usual error if there is no such path.
    return [(part, count_rows(part)) for part in _parts_in(source)]


def _parts_in(source: Sources) -> list[Part]:
    with files_in(source, ["*.parquet"]) as found:
        if not all(is_parquet(file) and Path(str(file)).is_file() for file in found):
            raise ValueError(f"{name_of(source)} is not Parquet, or a folder of it")
        parts = [file if isinstance(file, Part) else Part(file, {}) for file in found]
    return [Part(Path(part.file).absolute(), part.partition) for part in parts]


def _find_remote(source: Remote) -> list[tuple[Part, int]]:
    """Lay the listing out as local files with only their ends, so that a folder's rules apply."""
    if not (sizes := source.sizes()):
        raise FileNotFoundError(f"there is nothing at {source}")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, source.name or "files")
        # A key such as "../x" would lead out of the folder. Like any hidden file, it is left out.
        files = {
            root / name: (source / name if name else source, size)
            for name, size in sizes.items()
            if ".." not in PurePosixPath(name).parts
        }
        # Some programs store an empty object under the name of each folder.
        folders = {parent for copy in files for parent in copy.parents}

        def sketch(copy: Path) -> None:
            file, size = files[copy]
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(
                b"" if copy.suffix else read_range(file, 0, min(size, _SIGNATURE_BYTES))
            )

        def count(part: Part) -> tuple[Part, int]:
            file, size = files[part.file]
            tail = read_range(file, max(size - _TAIL_BYTES, 0), size)
            start = size - _TAIL_BYTES - int.from_bytes(tail[:4], "little")
            if start > 0 and tail.endswith(b"PAR1"):
                part.file.write_bytes(b"PAR1" + read_range(file, start, size))
            return Part(file, part.partition), count_rows(part)

        with standing_for(root, source):
            run_all(sketch, list(files.keys() - folders), _REQUESTS)
            return run_all(count, _parts_in(root), _REQUESTS)
