"""Polars, imported on first use. Most reading needs it, but it would slow every start-up.

Reading needs Polars' threads too, so each use checks that a fork has not lost them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ptree.parallel.fork import check_polars_threads

__all__ = ["pl"]


class _Polars:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools such as doctest probe every object of a module
            raise AttributeError(name)
        check_polars_threads()
        return getattr(import_module("polars"), name)


if TYPE_CHECKING:
    import polars as pl
else:
    pl = _Polars()
