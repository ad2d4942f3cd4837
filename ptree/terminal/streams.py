"""Standard streams on which no failure goes unnoticed.

Python's own have three faults. A stream that was closed at start-up is None, and printing to it
does nothing. With PYTHONUNBUFFERED, the rest of a short write is dropped. And the last buffer is
written only at exit, when it is too late to report an error properly.
"""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any


class _Closed(io.RawIOBase):
    """Stands for a closed stream. It is an error only for a command that uses the stream."""

    def __init__(self, name: str) -> None:
        self._error = OSError(f"{name} is closed")

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, _: Any) -> int:
        raise self._error

    def write(self, _: Any) -> int:
        raise self._error


class _StandardOutput(io.FileIO):
    """Standard output, with its name in its errors."""

    def write(self, content: Any) -> int:
        try:
            return os.write(self.fileno(), content)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            raise OSError(f"cannot write to standard output: {error.strerror}") from None


@contextmanager
def checked_output() -> Iterator[None]:
    """Raise OSError unless all that the block prints reaches standard output."""
    given = sys.stdout
    raw: io.RawIOBase
    errors: str | None
    if given is None:
        raw, encoding, errors = _Closed("standard output"), "utf-8", None
    elif given is sys.__stdout__:
        sys.stdout.flush()
        raw = _StandardOutput(sys.stdout.fileno(), "w", closefd=False)
        encoding, errors = sys.stdout.encoding, sys.stdout.errors
    else:  # The caller has redirected it.
        yield
        return
    # A buffered writer repeats a short write until it is complete or fails.
    stream = io.TextIOWrapper(io.BufferedWriter(raw), encoding, errors)
    with stream, redirect_stdout(stream):
        yield


@contextmanager
def without_closed_streams() -> Iterator[None]:
    """Make reading a closed standard input an OSError, and discard a closed standard error."""
    with ExitStack() as stack:
        if sys.stderr is None:
            stack.enter_context(redirect_stderr(io.StringIO()))
        if sys.stdin is None:
            stack.callback(setattr, sys, "stdin", None)
            sys.stdin = io.TextIOWrapper(io.BufferedReader(_Closed("standard input")), "utf-8")
        yield
