"""Saving and loading trees, columns and tables. docs/files.md describes what each stores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ptree._util.arrays import CACHE_LINE, Array, indptr_of
from ptree._util.validation import check_size
from ptree.bsi import operations
from ptree.encoding import encodings
from ptree.sparse.column_set import ColumnSet
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.table.column import Column
from ptree.table.table import Table
from ptree.tree._forest import LIST_SLACK, Forest
from ptree.tree._ptree import PTree, count_all

Stored = tuple[dict[str, Any], dict[str, Array]]


def load(path: PathLike) -> Any:
    """Open what the `save` of a tree, a column, a table or a scene wrote, and use it in place."""
    builders: dict[str, container.Builder] = {
        "tree": _load_tree,
        "column": _load_column,
        "columns": ColumnSet.from_stored,
        "table": _load_table,
        "raster": _load_raster,
    }
    return container.load(path, builders)


def save_tree(tree: PTree, path: PathLike) -> None:
    container.write(path, "tree", {"size": len(tree)}, _pack([tree]))


def save_column(column: Column, path: PathLike) -> None:
    container.write(path, "column", *_stored_column(column))


def save_table(table: Table, path: PathLike, layout: dict[str, Any] | None = None) -> None:
    """With the `layout` of a scene, as a raster."""
    metadata: dict[str, Any] = {"names": table.columns, "columns": [], **(layout or {})}
    arrays: dict[str, Array] = {}
    for at, name in enumerate(table):
        own_metadata, own_arrays = _stored_column(table[name])
        metadata["columns"].append(own_metadata)
        arrays |= {f"{at}.{key}": array for key, array in own_arrays.items()}
    container.write(path, "table" if layout is None else "raster", metadata, arrays)


def _stored_column(column: Column) -> Stored:
    metadata, arrays = encodings.to_stored(column.coding)
    return {"size": len(column), **metadata}, _pack([column.present, *column.slices]) | arrays


def _load_tree(metadata: dict[str, Any], arrays: dict[str, Array]) -> PTree:
    (tree,) = _unpack(metadata["size"], arrays)
    return tree


def _load_column(metadata: dict[str, Any], arrays: dict[str, Array]) -> Column:
    column = Column.__new__(Column)
    column.coding = coding = encodings.from_stored(metadata, arrays)
    present, *trees = _unpack(metadata["size"], arrays)
    column.present, column.slices = present, tuple(trees)
    is_inside = present.count() == len(present) or all(
        count_all(t, present) == t.count() for t in trees
    )
    if len(trees) != coding.top.bit_length() or not is_inside:
        raise ValueError("the slices do not match the coding or the presence tree")
    codes = len(coding.labels) if isinstance(coding, encodings.Categories) else coding.top + 1
    if operations.within(trees, present, [(codes, 2**64)]).count():
        raise ValueError("a value is above the stated highest")
    return column


def _load_table(metadata: dict[str, Any], arrays: dict[str, Array]) -> Table:
    by_column: dict[int, dict[str, Array]] = {}
    for name, array in arrays.items():
        at, key = name.split(".")
        by_column.setdefault(int(at), {})[key] = array
    columns = (_load_column(each, by_column[at]) for at, each in enumerate(metadata["columns"]))
    return Table(dict(zip(metadata["names"], columns, strict=True)))


def _load_raster(metadata: dict[str, Any], arrays: dict[str, Array]) -> Table:
    from ptree.raster import Raster

    return Raster(
        _load_table(metadata, arrays), metadata["shape"], metadata["crs"], metadata["transform"]
    )


def _pack(trees: Sequence[PTree]) -> dict[str, Array]:
    """Trees in a forest's arrays. Each payload starts a cache line, as its leaves expect."""
    payloads = [tree.payload[:-LIST_SLACK] for tree in trees]
    payloads = [np.pad(each, (0, -len(each) % (CACHE_LINE // 2))) for each in payloads]
    return {
        "entry_starts": indptr_of(np.array([tree.count() for tree in trees])),
        "node_starts": indptr_of(np.array([len(tree.nodes) for tree in trees])),
        "payload_starts": indptr_of(np.array([len(each) for each in payloads])),
        "nodes": np.concatenate([tree.nodes for tree in trees]),
        "payload": np.concatenate([*payloads, np.zeros(LIST_SLACK, np.uint16)]),
    }


def _unpack(size: Any, arrays: dict[str, Array]) -> list[PTree]:
    forest = Forest(check_size(size), 0, arrays | {"slices": np.zeros(0, np.uint8)})
    forest.check()
    return [forest.tree(index) for index in range(len(arrays["entry_starts"]) - 1)]
