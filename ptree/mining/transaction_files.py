"""Read a file for mining, and work out whether it holds baskets, pairs or a table."""

import operator
from functools import reduce
from typing import Any, Literal

from ptree.readers.baskets import BASKETS, has_item_headings, parse_baskets, parse_pairs
from ptree.readers.sniff import Layout, sniff
from ptree.readers.source import has_types, reading
from ptree.readers.tables import read_frame
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.table.table import Table
from ptree.tree._ptree import PTree

Form = Literal["auto", "baskets", "pairs", "columns"]


class _SavedScene(Table):
    """The bands of a saved raster. Mining does not need to know where its pixels are."""

    @property
    def valid(self) -> PTree:
        """The pixels that have data in every band."""
        return reduce(operator.and_, (self[name].present for name in self))


def read_file(path: PathLike, form: Form, **options: Any) -> tuple[Any, Form]:
    """Return a file's contents as a table or a frame, and the form of that result.

    Text has a basket a line, unless `form` says otherwise or a header names a basket and an item.
    The options are those of `ptree.read_table`.
    """
    if container.is_stored(path):
        builders = {"table": Table.from_stored, "raster": _SavedScene.from_stored}
        return container.load(path, builders), form
    if form == "columns" or has_types(path):
        return read_frame(path, **options), form
    header = options.get("header")
    with reading(path, options.get("encoding", "utf-8")) as source:
        text = source.whole()
        if form != "pairs" and text.isspace():
            return [], "baskets"
        layout = sniff(text, BASKETS._replace(separator=options.get("separator")))
        if form == "pairs" or (form == "auto" and layout.header and header is not False):
            return parse_pairs(text, layout.separator, header), "pairs"
        if form == "auto" and (header or _may_be_table(layout)):
            raise ValueError(
                "this may be a table: choose with form='baskets', 'pairs' (a basket and an item "
                "a line) or 'columns'"
            )
        return parse_baskets(text, layout, has_header=header), "pairs"


def _may_be_table(layout: Layout) -> bool:
    """Baskets that a spreadsheet padded have one width too, but the first is seldom the fullest."""
    if layout.separator == " " or has_item_headings(layout):
        return False
    rows = [row.fields for row in layout.above + layout.sample]
    rows = rows[next((at for at, row in enumerate(rows) if any(row[1:])), 0) :]  # below any title
    sizes = [sum(map(bool, row)) for row in rows]
    return len(rows) > 2 and len(set(map(len, rows))) == 1 and sizes[0] == max(sizes)
