"""Helpful errors for optional dependencies that are not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """If an import fails within the block, say how to install the extra that provides it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}: pip install 'ptree-cf[{extra}]'", name=error.name
        ) from None
