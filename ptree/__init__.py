"""Vertical data: columns as compressed bit-slice P-trees, queried by AND, OR and popcount.

docs/architecture.md describes the layers.
"""

try:
    from ptree._isa import available_isas, isa, use_isa
except ModuleNotFoundError as error:
    raise ImportError(
        "ptree's native code is not built. In this checkout, run `make` and use .venv/bin/python, "
        "or run `pip install -e .`. After `pip install .`, import it from another folder."
    ) from error

from ptree._tree import PTree, count_all
from ptree.column import Column, Sums
from ptree.columns import ColumnSet
from ptree.files import load
from ptree.pairs import PairSums
from ptree.tasks import watch_progress

__all__ = [
    "Column",
    "ColumnSet",
    "PTree",
    "PairSums",
    "Sums",
    "available_isas",
    "count_all",
    "isa",
    "load",
    "use_isa",
    "watch_progress",
]
