"""Writing a file or a folder so that it appears whole or not at all, and survives a power cut."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ptree.parallel.threads import interruptible
from ptree.storage.staging import remove_abandoned, staging_folder

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary file, in a temporary folder of its own, for the block to write.

    If the block succeeds, the file is flushed to disk and replaces `path`, whose permissions it
    keeps. Otherwise it is deleted, and `path` is untouched.
    """
    target = Path(os.path.realpath(path))
    check_replaceable(path)
    try:
        with staging_folder(target.parent) as staging:
            temporary = staging / "new.tmp"
            temporary.touch()
            old = (target if os.path.lexists(target) else temporary).stat()
            for owner in (-1, old.st_gid), (old.st_uid, -1):
                with suppress(OSError):  # Only root may give a file to any user or group.
                    os.chown(temporary, *owner)
            temporary.chmod(old.st_mode & 0o777 | 0o600)  # A private file is private throughout.
            yield temporary
            interruptible(temporary.stat().st_size // 8, _sync, temporary)
            temporary.chmod(old.st_mode & 0o777)
            os.replace(temporary, target)
        _sync_folder(target.parent)
    except OSError as error:
        if error.errno is None:
            raise
        # Name the caller's path in the message, and not the temporary file.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def check_replaceable(path: PathLike) -> None:
    """Raise an error if `path` exists, and is not an ordinary file that may be written."""
    if os.path.exists(path):
        if not os.path.isfile(path):
            raise ValueError(f"cannot save to {path}, which is a folder, a pipe or a device")
        _check_writable(path)


@contextmanager
def new_folder(path: PathLike) -> Iterator[Path]:
    """Yield a temporary folder for the block to fill. If the block succeeds, `path` gets its files.

    `path` must not exist, or must be an empty folder. An existing folder is filled and not
    replaced, since it has its own permissions, and may be a mount point or a working folder.
    """
    target = Path(os.path.realpath(path))
    if exists := target.exists():
        remove_abandoned(target)
        if not target.is_dir() or any(target.iterdir()):
            raise FileExistsError(f"{path} exists: name a new folder")
        _check_writable(path)
    elif not target.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {target.parent} to write {target.name} in")
    parent = target if exists else target.parent
    with staging_folder(parent) as staging:
        temporary = staging / "new.tmp"
        temporary.mkdir()
        yield temporary
        remove_abandoned(temporary)  # A worker may have been killed, and its task run again.
        if exists:
            _move_files(temporary, target)
        else:
            _sync_folder(temporary)
            os.replace(temporary, target)
    _sync_folder(parent)


def _move_files(source: Path, target: Path) -> None:
    """Move all the files of one folder to another, or after an error leave none of them there."""
    names = os.listdir(source)
    try:
        for name in names:
            os.replace(source / name, target / name)
    except BaseException:
        for name in names:
            (target / name).unlink(missing_ok=True)
        raise


def _check_writable(path: PathLike) -> None:
    """A rename ignores the permissions of what it replaces, and `os.access` ignores root's."""
    if not (os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222):
        raise PermissionError(errno.EACCES, "Cannot write to what is read-only", os.fspath(path))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_folder(folder: Path) -> None:
    """Make the renames in a folder durable, unless it is unreadable or its file system cannot."""
    try:
        _sync(folder)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise
