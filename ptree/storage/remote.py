"""Files on an object store, which fsspec reaches, behind the same few calls as local files.

A *location* is a `Path` or a `Remote`. Whole files pass through a temporary local copy, so the
readers and writers of each format need know nothing of stores.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from ptree._util.optional import require_extra
from ptree.storage.atomic_write import PathLike, new_folder, replacing

StorageOptions = Mapping[str, Any] | None
Result = TypeVar("Result")

# It is named as Parquet and is none, so that other programs fail on a folder that has it.
UNFINISHED = "UNFINISHED.parquet"
_UNFINISHED_TEXT = b"ptree-cf is still writing this folder, or failed to. Do not read it.\n"

_URL = re.compile(r"[a-z][a-z0-9+.-]+(://|::)", re.IGNORECASE)
# A login, whose password may have slashes, and a signed query.
_SECRETS_IN_URL = re.compile(r"(?<=://)(?:[^/:]*:.*|[^/]*)(?=@)|(?<=\?).+")
_SHORTEST_SECRET = 4  # Hiding shorter values would garble messages.


@dataclass(frozen=True, repr=False)
class Remote:
    """A file or a folder at a URL. It never prints its options, which may hold credentials."""

    url: str
    options: Mapping[str, Any] = field(compare=False)

    def __str__(self) -> str:
        return _SECRETS_IN_URL.sub("***", self.url)

    def __repr__(self) -> str:
        return f"Remote({str(self)!r})"

    def __truediv__(self, name: str) -> Remote:
        return replace(self, url=f"{self.url.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    def sizes(self) -> dict[str, int]:
        """The size of each file under this folder, by its path within it. A file gives ""."""

        def find(store: Any, path: str) -> dict[str, int]:
            store.invalidate_cache()  # Other processes write here too.
            return {
                name.removeprefix(path).lstrip("/"): facts["size"]
                for name, facts in store.find(path, detail=True).items()
                if not name.endswith("/")  # Consoles make such objects to stand for folders.
            }

        return self.ask(find)

    def ask(self, request: Callable[[Any, str], Result]) -> Result:
        """Call `request` with fsspec's file system and the path in it. Errors lose credentials."""
        with require_extra("s3"):
            import fsspec
        try:
            store, path = fsspec.url_to_fs(self.url, **self.options)
            return request(store, path.rstrip("/"))
        except MemoryError:
            raise
        except Exception as error:  # Each store's library has exceptions of its own.
            kinds = FileNotFoundError, PermissionError, ImportError
            kind = next((kind for kind in kinds if isinstance(error, kind)), OSError)
            message = f"{type(error).__name__}: {error}"
        for secret in sorted(_texts([self.options, self._secrets_in_url]), key=len, reverse=True):
            message = message.replace(secret, "***")
        raise kind(f"cannot use {self}: {message}")  # out here, it has no link to the original

    @property
    def _secrets_in_url(self) -> list[str]:
        return re.split("[:&=]", ":".join(_SECRETS_IN_URL.findall(self.url)))


Location = Path | Remote


def locate(path: PathLike | Remote, options: StorageOptions = None) -> PathLike | Remote:
    """Return a URL as a `Remote`, and anything else as it is."""
    return Remote(path, dict(options or {})) if isinstance(path, str) and _URL.match(path) else path


def names_in(folder: Location) -> list[str]:
    return list(folder.sizes()) if isinstance(folder, Remote) else os.listdir(folder)


def read_range(file: Location, start: int, stop: int) -> bytes:
    if isinstance(file, Remote):
        return bytes(file.ask(lambda store, path: store.cat_file(path, start=start, end=stop)))
    with open(file, "rb") as opened:
        opened.seek(start)
        return opened.read(stop - start)


def remove(file: Location) -> None:
    if isinstance(file, Remote):
        file.ask(lambda store, path: store.rm_file(path))
    else:
        file.unlink()


@contextmanager
def fetched(file: PathLike | Remote) -> Iterator[PathLike]:
    """Yield a local file with the content of `file`. An error in the block names the original."""
    if not isinstance(file, Remote):
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, file.name)
        file.ask(lambda store, path: store.get_file(path, str(copy)))
        with standing_for(copy, file):
            yield copy


@contextmanager
def standing_for(copy: Path, original: Remote) -> Iterator[None]:
    """Make a ValueError in the block name `original` wherever it names `copy`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(str(error).replace(str(copy), str(original).rstrip("/"))) from None


@contextmanager
def publishing(file: PathLike | Remote) -> Iterator[Path]:
    """Yield a local file for the block to write, which then becomes `file` in one step."""
    if not isinstance(file, Remote):
        with replacing(file) as temporary:
            yield temporary
        return

    def upload(store: Any, path: str) -> None:
        if not store.async_impl:  # Object stores have no folders, and would make a bucket.
            store.makedirs(path.rpartition("/")[0], exist_ok=True)
        store.put_file(str(temporary), path)

    with tempfile.TemporaryDirectory() as folder:
        yield (temporary := Path(folder, "new"))
        file.ask(upload)


@contextmanager
def output_folder(
    folder: PathLike | Remote, prefixes: tuple[str, ...], *, shows_gaps: bool = False
) -> Iterator[Location]:
    """Yield where to write the files of a new folder, so that nobody takes some for all of them.

    A local folder is renamed into place. A store cannot do that, so there the folder has the file
    `UNFINISHED` until the block succeeds. That file outlasts a failure, because a task that is
    still running may yet add its part, unless the folder `shows_gaps` by its files' names. A
    failure removes only the files whose names have one of the `prefixes`, since others may have
    written there meanwhile.
    """
    if not isinstance(folder, Remote):
        with new_folder(folder) as temporary:
            yield temporary
        return
    if names := names_in(folder):
        check_finished(folder, names, FileExistsError)
        raise FileExistsError(f"{folder} exists: name a new folder")
    with publishing(folder / UNFINISHED) as marker:
        marker.write_bytes(_UNFINISHED_TEXT)
    try:
        yield folder
    except BaseException:
        with suppress(OSError):
            for name in names_in(folder):
                if name.startswith(prefixes) and "/" not in name:
                    remove(folder / name)
            if shows_gaps:
                remove(folder / UNFINISHED)
        raise
    remove(folder / UNFINISHED)


def check_finished(folder: Location, names: Any, error: type[Exception] = ValueError) -> None:
    """Raise `error` if the `names` in a folder show that it is unfinished."""
    if UNFINISHED in names:
        raise error(f"{folder} is unfinished: if nothing is still writing it, delete it")


def _texts(value: Any) -> Iterator[str]:
    """Yield the strings within options, to any depth."""
    if isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(each)
