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

from ptree._util.start_up import exit_if_command

try:
    import lazy_loader

    from ptree.native import _dispatch  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        "ptree's native code is not built. In this checkout, run `make` and use .venv/bin/python, "
        "or run `pip install -e .`. After `pip install .`, import it from another folder."
    ) from error
except ValueError as error:  # PTREE_ISA names no kernel set that this CPU runs.
    exit_if_command(error)
    raise

# __init__.pyi lists the public names. Each is imported on first use, which keeps start-up quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
