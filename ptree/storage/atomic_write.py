"""Writing a file or a folder so that it appears whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ptree.parallel.threads import interruptible

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary file for the block to write.

    If the block succeeds, the file is flushed to disk and replaces `path`, whose permissions it
    keeps. Otherwise it is deleted, and `path` is untouched.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot save to {path}, which is a folder, a pipe or a device")
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.touch(exist_ok=False)
        mode = (target if target.exists() else temporary).stat().st_mode & 0o777
        temporary.chmod(mode | 0o600)  # a private file stays private
        yield temporary
        interruptible(temporary.stat().st_size // 8, _sync, temporary)
        temporary.chmod(mode)
        os.replace(temporary, target)
    except OSError as error:
        if error.errno is None:
            raise
        # Name the caller's path in the message, and not the temporary file.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def new_folder(path: PathLike) -> Iterator[Path]:
    """Yield a temporary folder for the block to fill. If the block succeeds, it becomes `path`.

    `path` must not exist, or must be an empty folder.
    """
    target = Path(path).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(f"{path} exists: name a new folder")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {target.parent} to write {target.name} in")
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    temporary.mkdir()
    try:
        yield temporary
        for unfinished in temporary.glob(".*.tmp"):  # left behind by a worker that was killed
            unfinished.unlink(missing_ok=True)
        os.replace(temporary, target)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _sync(path: Path) -> None:
    with open(path, "rb") as file:
        os.fsync(file.fileno())
