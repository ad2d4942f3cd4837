"""`ptree-cf shard`, `neighbors` and `deviations`: the commands for ratings too many to hold."""

from collections.abc import Callable
from typing import Any

import click

import ptree_cf as cf
from ptree import terminal
from ptree.parallel import dask
from ptree_cf.cli import inputs, output
from ptree_cf.cli.model_flags import similarity_flags

_FOLDER = click.Path(exists=True, file_okay=False)


def _out(text: str) -> Callable[[terminal.Command], terminal.Command]:
    return click.option("-o", "--out", type=click.Path(), required=True, help=text)


@click.command()
@click.argument("parquet", type=click.Path(exists=True))
@_out("The new folder of shards.")
@click.option("--shards", type=int, help="[default: as few as the workers' memory allows]")
@inputs.frame_flags
@terminal.scheduler_flag
def shard(parquet: str, out: str, shards: int | None, scheduler: str | None, **flags: Any) -> None:
    """Turn a folder of Parquet into shards by user, without holding all its ratings."""
    options = inputs.frame_options(flags)
    with dask.connected(scheduler) as client, terminal.working("Sharding"):
        store = cf.shard_ratings(parquet, out, client=client, shards=shards, **options)
    click.echo(f"Wrote {out}: {store!r}.", err=True)


@click.command()
@click.argument("shards", type=_FOLDER)
@click.option("-n", type=click.IntRange(1), default=10, show_default=True, help="For each item.")
@similarity_flags
@terminal.scheduler_flag
@terminal.format_flag
def neighbors(shards: str, n: int, scheduler: str | None, form: str, **flags: Any) -> None:
    """List the nearest of every item, from the folder that `shard` wrote."""
    model = cf.ItemKNN(**{name: flags[name] for name in flags if inputs.is_given(name)})
    with dask.connected(scheduler) as client, terminal.working("Comparing"):
        table = cf.ShardedRatings(shards, client).similar_items(model, n)
    output.write(table, form)


@click.command()
@click.argument("shards", type=_FOLDER)
@_out("The new folder of Parquet.")
@terminal.scheduler_flag
def deviations(shards: str, out: str, scheduler: str | None) -> None:
    """Write Slope One's deviation for each pair of items, from the folder that `shard` wrote."""
    with dask.connected(scheduler) as client, terminal.working("Slope One"):
        cf.ShardedRatings(shards, client).write_deviations(out)
    click.echo(f"Wrote {out}.", err=True)
