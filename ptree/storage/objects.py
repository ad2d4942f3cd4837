"""Saving and loading trees, columns and tables. docs/files.md describes what each stores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ptree._util.arrays import CACHE_LINE, Array, check_size, starts_of
from ptree.bsi import operations as slices
from ptree.encoding import encodings as codings
from ptree.sparse._storage import LIST_SLACK, Forest
from ptree.sparse.column_set import ColumnSet
from ptree.storage import container
from ptree.table.column import Column
from ptree.table.table import Table
from ptree.tree._ptree import PTree, count_all

Stored = tuple[dict[str, Any], dict[str, Array]]


def load(path: container.PathLike) -> Any:
    """Open what the `save` of a tree, a column, a table or a scene wrote, and use it in place."""
    builders: dict[str, container.Builder] = {
        "tree": _load_tree,
        "column": _load_column,
        "columns": ColumnSet.from_stored,
        "table": _load_table,
        "raster": _load_raster,
    }
    return container.load(path, builders)


def save_tree(tree: PTree, path: container.PathLike) -> None:
    container.write(path, "tree", {"size": len(tree)}, _pack([tree]))


def save_column(column: Column, path: container.PathLike) -> None:
    container.write(path, "column", *_stored_column(column))


def save_table(
    table: Table, path: container.PathLike, layout: dict[str, Any] | None = None
) -> None:
    """With the `layout` of a scene, as a raster."""
    facts: dict[str, Any] = {"names": table.columns, "columns": [], **(layout or {})}
    arrays: dict[str, Array] = {}
    for at, name in enumerate(table):
        own_facts, own_arrays = _stored_column(table[name])
        facts["columns"].append(own_facts)
        arrays |= {f"{at}.{key}": array for key, array in own_arrays.items()}
    container.write(path, "table" if layout is None else "raster", facts, arrays)


def _stored_column(column: Column) -> Stored:
    facts, arrays = codings.to_stored(column.coding)
    return {"size": len(column), **facts}, _pack([column.present, *column.slices]) | arrays


def _load_tree(facts: dict[str, Any], arrays: dict[str, Array]) -> PTree:
    (tree,) = _unpack(facts["size"], arrays)
    return tree


def _load_column(facts: dict[str, Any], arrays: dict[str, Array]) -> Column:
    column = Column.__new__(Column)
    column.coding = coding = codings.from_stored(facts, arrays)
    present, *trees = _unpack(facts["size"], arrays)
    column.present, column.slices = present, tuple(trees)
    is_inside = present.count() == len(present) or all(
        count_all(t, present) == t.count() for t in trees
    )
    if len(trees) != coding.top.bit_length() or not is_inside:
        raise ValueError("the slices do not match the coding or the presence tree")
    codes = len(coding.labels) if isinstance(coding, codings.Categories) else coding.top + 1
    if slices.within(trees, present, [(codes, 2**64)]).count():
        raise ValueError("a value is above the stated highest")
    return column


def _load_table(facts: dict[str, Any], arrays: dict[str, Array]) -> Table:
    by_column: dict[int, dict[str, Array]] = {}
    for name, array in arrays.items():
        at, key = name.split(".")
        by_column.setdefault(int(at), {})[key] = array
    columns = (_load_column(each, by_column[at]) for at, each in enumerate(facts["columns"]))
    return Table(dict(zip(facts["names"], columns, strict=True)))


def _load_raster(facts: dict[str, Any], arrays: dict[str, Array]) -> Table:
    from ptree.raster import Raster

    return Raster(_load_table(facts, arrays), facts["shape"], facts["crs"], facts["transform"])


def _pack(trees: Sequence[PTree]) -> dict[str, Array]:
    """Trees in a forest's arrays. Each payload starts a cache line, as its leaves expect."""
    payloads = [tree.payload[:-LIST_SLACK] for tree in trees]
    payloads = [np.pad(each, (0, -len(each) % (CACHE_LINE // 2))) for each in payloads]
    return {
        "entry_starts": starts_of(np.array([tree.count() for tree in trees])),
        "node_starts": starts_of(np.array([len(tree.nodes) for tree in trees])),
        "payload_starts": starts_of(np.array([len(each) for each in payloads])),
        "nodes": np.concatenate([tree.nodes for tree in trees]),
        "payload": np.concatenate([*payloads, np.zeros(LIST_SLACK, np.uint16)]),
    }


def _unpack(size: Any, arrays: dict[str, Array]) -> list[PTree]:
    forest = Forest(check_size(size), 0, arrays | {"slices": np.zeros(0, np.uint8)})
    forest.check()
    return [forest.tree(index) for index in range(len(arrays["entry_starts"]) - 1)]
