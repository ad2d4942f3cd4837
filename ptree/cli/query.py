"""`ptree info`, `build` and `query`"""

from functools import reduce
from pathlib import Path
from typing import Any

import click

import ptree
from ptree import terminal
from ptree.cli import inputs
from ptree.encoding.encodings import Categories
from ptree.table.frames import polars_series

_AGGREGATES = ("sum", "mean", "var", "min", "max", "median")
_CELLS = {"compression": "{:.1f}x", "bytes": "{:,}", "missing": "{:,}"}


@click.command()
@inputs.files
@inputs.text_flags
@terminal.format_flag
def info(paths: tuple[str, ...], form: str, **text: Any) -> None:
    """Show each column's type, slices and compression.

    FILE is a table in text or Parquet, the bands of a scene, or what `build` wrote. Compression is
    against the slices as plain bit vectors.
    """
    table = inputs.read(paths, **text)
    click.echo(f"{_describe(table)}. Kernels: {ptree.isa()}.", err=form != "table")
    terminal.write(table.info(), form, _CELLS)


@click.command()
@inputs.files
@terminal.out_flag("The file of trees to write.")
@inputs.text_flags
def build(paths: tuple[str, ...], out: Path, **text: Any) -> None:
    """Turn a table or a scene into P-trees, and save them for the other commands."""
    terminal.check_output(out, paths)
    table = inputs.read(paths, **text)
    table.save(out)
    click.echo(f"Wrote {out}: {_describe(table)}.", err=True)


@click.command()
@inputs.files
@click.option(
    "--where",
    multiple=True,
    metavar="CONDITION",
    help="Such as \"40 <= b3 < 60 and cover in ('crop', 'grass')\". Repeatable.",
)
@click.option("--group-by", "keys", multiple=True, metavar="COLUMN", help="Repeatable.")
@terminal.together(
    *(
        click.option(f"--{name}", multiple=True, metavar="COLUMN", help="Repeatable.")
        for name in _AGGREGATES
    )
)
@click.option(
    "--quantile", type=(str, float), multiple=True, metavar="COLUMN Q", help="Repeatable."
)
@click.option("--rows", is_flag=True, help="List the rows instead of counting them.")
@click.option(
    "--mask",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a scene's matching pixels as a GeoTIFF.",
)
@inputs.text_flags
@terminal.format_flag
def query(
    paths: tuple[str, ...],
    where: tuple[str, ...],
    keys: tuple[str, ...],
    quantile: tuple[tuple[str, float], ...],
    rows: bool,
    mask: Path | None,
    form: str,
    **flags: Any,
) -> None:
    """Count the rows that meet every condition, and aggregate their columns."""
    asked: list[tuple[str, str, tuple[float, ...]]] = [
        (name, column, ()) for name in _AGGREGATES for column in flags.pop(name)
    ]
    asked += [("quantile", column, (q,)) for column, q in quantile]
    if rows and (asked or keys):
        raise click.UsageError("--rows cannot be used with aggregates or --group-by")
    if mask:
        inputs.check_geotiff(mask)
    table = inputs.read(paths, **flags)
    tree = reduce(ptree.PTree.__and__, map(table.where, where), ptree.PTree.full(len(table)))
    if not where and isinstance(table, ptree.raster.Raster):
        tree = reduce(ptree.PTree.__or__, (table[name].present for name in table))
    if mask:
        if not isinstance(table, ptree.raster.Raster):
            raise click.UsageError("--mask is for scenes")
        terminal.check_output(mask, paths)
        table.write(mask, tree, table.valid | tree)
    for name, column, _ in asked:
        if name in ("sum", "mean", "var") and isinstance(table[column].coding, Categories):
            raise ValueError(f"{column!r} is not a column of numbers, so it has no {name}")
    titles = [" ".join([name, *map(str, terms), column]) for name, column, terms in asked]
    if rows:
        terminal.write(table.rows(tree), form)
    elif keys:
        groups = table.group_by(*keys)
        found = [
            getattr(groups, name)(column, *terms, where=tree)[:, -1]
            for name, column, terms in asked
        ]
        terminal.write(
            groups.count(where=tree).with_columns(**dict(zip(titles, found, strict=True))), form
        )
    else:
        found = [getattr(table[column], name)(*terms, where=tree) for name, column, terms in asked]
        cells = {title: polars_series([value]) for title, value in zip(titles, found, strict=True)}
        terminal.write(polars_series([tree.count()]).to_frame("count").with_columns(**cells), form)


def _describe(table: ptree.Table) -> str:
    size = f"{len(table):,} rows of {len(table.columns)} columns"
    if isinstance(table, ptree.raster.Raster):
        size = f"{table.shape[1]:,} by {table.shape[0]:,} pixels of {len(table.columns)} bands"
    return f"{size}, in {table.nbytes:,} bytes of trees"
