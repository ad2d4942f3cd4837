"""Vertical data: columns as compressed bit-slice P-trees, queried by AND, OR and popcount.

Start with `Table` or `Column` for dense data, and with `ColumnSet` and `PairSums` for the columns
of a sparse matrix. A query's result is a `PTree`, which is a set of rows.

The subpackages form layers, and each imports only from those listed before it:

- `_util` and `parallel`: array helpers and checks; threads, Dask and progress.
- `native` and `storage`: the SIMD kernels; the file format.
- `tree`: the P-tree, a compressed bit vector.
- `bsi`, `encoding` and `readers`: codes as bit slices; values as codes; text and Parquet files.
- `table`: `Column`, `Table` and their queries.
- `sparse`: `ColumnSet`, which holds many sparse columns together.
- `pairwise`: sums over all pairs of those columns, which it passes to a `reducer`.
- `mining` and `raster`: itemsets, rules and classification; satellite scenes.
- `loading`: `load`, which opens any saved object.
- `terminal` and `cli`: the `ptree` command.

docs/architecture.md explains how they work.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ptree._util.start_up import exit_if_command

try:
    from ptree.native._dispatch import available_isas, isa, use_isa
except ModuleNotFoundError as error:
    raise ImportError(
        "ptree's native code is not built. In this checkout, run `make` and use .venv/bin/python, "
        "or run `pip install -e .`. After `pip install .`, import it from another folder."
    ) from error
except ValueError as error:  # PTREE_ISA names no kernel set that this CPU runs.
    exit_if_command(error)
    raise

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
    """Import `mining` and `raster` on first use, to keep `import ptree` quick."""
    if name not in ("mining", "raster"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
