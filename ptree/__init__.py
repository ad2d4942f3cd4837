"""Vertical data: columns as compressed bit-slice P-trees, queried by AND, OR and popcount.

docs/architecture.md describes the layers.
"""

import importlib
from typing import TYPE_CHECKING, Any

try:
    from ptree.native._dispatch import available_isas, isa, use_isa
except ModuleNotFoundError as error:
    raise ImportError(
        "ptree's native code is not built. In this checkout, run `make` and use .venv/bin/python, "
        "or run `pip install -e .`. After `pip install .`, import it from another folder."
    ) from error

from ptree.loading import load
from ptree.pairwise.pair_sums import PairSums
from ptree.parallel.progress import watch_progress
from ptree.sparse.column_set import ColumnSet
from ptree.table.column import Column
from ptree.table.sums import Sums
from ptree.table.table import Table, read_table
from ptree.tree._ptree import PTree, count_all

if TYPE_CHECKING:
    from ptree import mining, raster

__all__ = [
    "Column",
    "ColumnSet",
    "PTree",
    "PairSums",
    "Sums",
    "Table",
    "available_isas",
    "count_all",
    "isa",
    "load",
    "mining",
    "raster",
    "read_table",
    "use_isa",
    "watch_progress",
]


def __getattr__(name: str) -> Any:
    if name not in ("mining", "raster"):  # which are imported on first use
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
