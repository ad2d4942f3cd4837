"""`ptree info`, `build` and `query`: describing, saving and querying a table or a scene."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import click

import ptree
from ptree import terminal
from ptree.cli import inputs
from ptree.encoding.encodings import Categories
from ptree.table.expressions import names_in
from ptree.table.frames import polars_series

_AGGREGATES = ("sum", "mean", "var", "min", "max", "median")
_MAX_NAMES = 8  # of one type, in the line that says how a table was read
_CELL_FORMATS = {"compression": "{:.1f}x", "bytes": "{:,}", "missing": "{:,}"}


class _Aggregate(NamedTuple):
    """One aggregate that the user asked for, such as the 0.9 quantile of a column."""

    method: str
    column: str
    arguments: tuple[float, ...] = ()

    @property
    def title(self) -> str:
        return " ".join([self.method, *map(str, self.arguments), self.column])


@click.command("info")
@inputs.files_argument
@inputs.text_flags
@terminal.mmap_flag
@inputs.raw_flag
@terminal.format_flag
def info_command(paths: tuple[str, ...], output_format: str, **text_options: Any) -> None:
    """Show each column's type, slices and compression.

    FILE is a table in text or Parquet, the bands of a scene, or what `build` wrote. The compression
    ratio compares the trees with the same bit slices stored as plain bit vectors.
    """
    table = inputs.open_table(paths, **text_options)
    terminal.note(f"Read {_describe(table)}. {_stored_size(table)}. Kernels: {ptree.isa()}.")
    terminal.print_rows(table.info(), output_format, _CELL_FORMATS)


@click.command("build")
@inputs.files_argument
@terminal.out_flag("The file of trees to write.")
@inputs.text_flags
@terminal.mmap_flag
@inputs.raw_flag
def build_command(paths: tuple[str, ...], out: Path, **text_options: Any) -> None:
    """Turn a table or a scene into P-trees, and save them for the other commands."""
    inputs.check_output(out, paths)
    table = inputs.open_table(paths, **text_options)
    table.save(out)
    terminal.note(f"Wrote {out}: {_describe(table)}. {_stored_size(table)}.")


@click.command("query")
@inputs.files_argument
@click.option(
    "--where",
    multiple=True,
    metavar="CONDITION",
    help="A condition, such as \"40 <= b3 < 60 and cover in ('crop', 'grass')\". A date such as "
    "'2024-09' is its whole period. As in SQL, 'not x > 15' leaves out the rows with no x, unlike "
    "~ on a tree in Python: add 'or x is None' to keep them. Repeatable.",
)
@click.option(
    "--group-by",
    "keys",
    multiple=True,
    metavar="COLUMN",
    help="Give a row for each value of this column, and one for its missing rows. Repeatable.",
)
@terminal.together(
    *(
        click.option(
            f"--{name}",
            multiple=True,
            metavar="COLUMN",
            help=f"Show a column's {name}. Repeatable.",
        )
        for name in _AGGREGATES
    )
)
@click.option(
    "--quantile",
    type=(str, float),
    multiple=True,
    metavar="COLUMN Q",
    help="Show a column's quantile Q, from 0 to 1. Repeatable.",
)
@click.option(
    "--rows",
    is_flag=True,
    help="List the rows instead of counting them. --columns chooses what is shown.",
)
@click.option(
    "--mask",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a scene's matching pixels as a GeoTIFF.",
)
@inputs.text_flags
@terminal.mmap_flag
@inputs.raw_flag
@terminal.format_flag
def query_command(
    paths: tuple[str, ...],
    where: tuple[str, ...],
    keys: tuple[str, ...],
    quantile: tuple[tuple[str, float], ...],
    rows: bool,
    mask: Path | None,
    output_format: str,
    **flags: Any,
) -> None:
    """Count the rows that meet every condition, and aggregate their columns."""
    aggregates = [_Aggregate(name, column) for name in _AGGREGATES for column in flags.pop(name)]
    aggregates += [_Aggregate("quantile", column, (q,)) for column, q in quantile]
    if rows and (aggregates or keys):
        raise click.UsageError("--rows cannot be used with aggregates or --group-by")
    if mask:
        inputs.check_geotiff(mask)
    shown = flags["columns"]
    if rows and shown:  # a condition may use a column that is not shown
        flags["columns"] = [*shown, *(name for each in where for name in names_in(each))]
    table = inputs.open_table(paths, **flags)
    tree = reduce(ptree.PTree.__and__, map(table.where, where), ptree.PTree.full(len(table)))
    if not where and isinstance(table, ptree.raster.Raster):
        # Without a condition, count the pixels that have data in any band.
        tree = reduce(ptree.PTree.__or__, (table[name].present for name in table))
    if mask:
        if not isinstance(table, ptree.raster.Raster):
            raise click.UsageError("--mask is for scenes")
        inputs.check_output(mask, paths)
        table.write(mask, tree, table.valid | tree)
    for method, column, _ in aggregates:
        if method in ("sum", "mean", "var") and isinstance(table[column].coding, Categories):
            raise ValueError(f"{column!r} is not a column of numbers, so it has no {method}")
    if rows:
        result = (table.select(*shown) if shown else table).rows(tree)
    elif keys:
        result = _aggregate_groups(table, tree, keys, aggregates)
    else:
        result = _aggregate_rows(table, tree, aggregates)
    terminal.note(f"Read {_describe(table)}.")
    terminal.print_rows(result, output_format)


def _aggregate_groups(
    table: ptree.Table, tree: ptree.PTree, keys: Sequence[str], aggregates: list[_Aggregate]
) -> Any:
    """Return a frame with a row for each group: its keys, its count and its aggregates."""
    groups = table.group_by(*keys)
    columns = {}
    for each in aggregates:
        frame = getattr(groups, each.method)(each.column, *each.arguments, where=tree)
        columns[each.title] = frame.to_series(-1)
    return groups.count(where=tree).with_columns(**columns)


def _aggregate_rows(table: ptree.Table, tree: ptree.PTree, aggregates: list[_Aggregate]) -> Any:
    """Return a frame of one row: the count and the aggregates of the rows in `tree`."""
    columns = {}
    for each in aggregates:
        value = getattr(table[each.column], each.method)(*each.arguments, where=tree)
        columns[each.title] = polars_series([value])
    return polars_series([tree.count()]).to_frame("count").with_columns(**columns)


def _describe(table: ptree.Table) -> str:
    """Give a table's size, and the type that each column was taken to have."""
    size = f"{len(table):,} rows of {len(table.columns)} columns"
    if isinstance(table, ptree.raster.Raster):
        size = f"{table.shape[1]:,} by {table.shape[0]:,} pixels of {len(table.columns)} bands"
    names_by_type: dict[str, list[str]] = {}
    for name in table:
        names_by_type.setdefault(table[name].coding.name, []).append(name)
    types = "; ".join(f"{kind}: {_listed(names)}" for kind, names in names_by_type.items())
    return f"{size} ({types})"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES:,} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + more


def _stored_size(table: ptree.Table) -> str:
    return f"The trees take {table.nbytes:,} bytes"
