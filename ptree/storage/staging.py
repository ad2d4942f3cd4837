"""Hidden folders in which unfinished files are written, and the removal of abandoned ones.

A process that is killed cannot remove its folder, so the next save in the same place does. A lock
tells the two kinds apart: a running save holds its folder's lock, and the system releases the locks
of a process that has ended, however it ended.
"""

import fcntl
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_is_staging_name = re.compile(r"\.ptree-[0-9a-f]{32}\.tmp").fullmatch


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """Yield a new hidden folder in `parent`, and remove it and its content after the block."""
    # Within another staging folder, that one's owner clears up once. Its many writers need not each
    # list the folder, nor rely on locks that reach from one machine to another.
    if not any(map(_is_staging_name, parent.parts)):
        remove_abandoned(parent)
    while True:
        folder = parent / f".ptree-{uuid.uuid4().hex}.tmp"
        folder.mkdir()
        with _claim(folder, if_no_locks=True) as is_ours:
            if is_ours:  # Another save may have taken it for abandoned before it was locked.
                yield folder
                return


def remove_abandoned(parent: Path) -> None:
    """Remove the staging folders in `parent` that no running save owns."""
    with suppress(OSError):  # A folder can be writable and yet not readable.
        for name in filter(_is_staging_name, os.listdir(parent)):
            if not (parent / name).is_symlink():
                with suppress(OSError), _claim(parent / name, if_no_locks=False):
                    pass


@contextmanager
def _claim(folder: Path, if_no_locks: bool) -> Iterator[bool]:
    """Try to lock a staging folder, and yield whether that worked. If so, remove it afterwards.

    On a file system that has no locks, `if_no_locks` says whether to take the folder all the same.
    """
    lock_path = folder / "lock"
    lock, is_ours = None, False
    try:
        try:
            lock = os.open(lock_path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have removed the file between those two calls.
            is_ours = os.path.samestat(os.fstat(lock), lock_path.stat())
        except (BlockingIOError, FileNotFoundError):
            pass
        except OSError:
            if lock is None:
                raise
            is_ours = if_no_locks
        yield is_ours
    finally:
        if is_ours:
            shutil.rmtree(folder, ignore_errors=True)
        if lock is not None:
            os.close(lock)
        with suppress(OSError):  # NFS keeps an open file's folder until the file is closed.
            folder.rmdir()
