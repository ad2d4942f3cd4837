"""Polars, imported on first use. Most reading needs it, but it would slow every start-up."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["pl"]


class _Polars:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools such as doctest probe every object of a module
            raise AttributeError(name)
        return getattr(import_module("polars"), name)


if TYPE_CHECKING:
    import polars as pl
else:
    pl = _Polars()
