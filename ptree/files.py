"""Saving and loading trees and columns. docs/files.md describes what each stores."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ptree import storage
from ptree._forest import LIST_SLACK, Forest
from ptree._tree import PTree, count_all
from ptree.arrays import CACHE_LINE, Array, check_size, starts_of
from ptree.column import Column
from ptree.columns import ColumnSet
from ptree.grid import Grid


def load(path: storage.PathLike) -> Any:
    """Open what the `save` of a PTree, a Column or a ColumnSet wrote, and use it in place."""
    builders = {"tree": _load_tree, "column": _load_column, "columns": ColumnSet.from_stored}
    return storage.load(path, builders)


def save_tree(tree: PTree, path: storage.PathLike) -> None:
    storage.write(path, "tree", {"size": len(tree)}, _pack([tree]))


def save_column(column: Column, path: storage.PathLike) -> None:
    facts = {"size": len(column), "grid": asdict(column.grid)}
    storage.write(path, "column", facts, _pack([column.present, *column.slices]))


def _load_tree(facts: dict[str, Any], arrays: dict[str, Array]) -> PTree:
    (tree,) = _unpack(facts["size"], arrays)
    return tree


def _load_column(facts: dict[str, Any], arrays: dict[str, Array]) -> Column:
    column = Column.__new__(Column)
    column.grid = grid = Grid.checked(facts["grid"])
    column.present, *slices = _unpack(facts["size"], arrays)
    column.slices = tuple(slices)
    if len(slices) != grid.bits or any(count_all(s, column.present) != s.count() for s in slices):
        raise ValueError("the slices do not match the grid or the presence tree")
    if grid.top + 1 < 2**grid.bits and column._at_least(grid.top + 1).count():
        raise ValueError("a value is above the stated highest")
    return column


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
