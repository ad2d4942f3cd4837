"""`ptree-cf shard`, `neighbors` and `deviations`: commands for ratings that exceed memory."""

from collections.abc import Callable
from typing import Any

import click

import ptree_cf as cf
from ptree import terminal
from ptree.parallel import dask
from ptree_cf.cli import inputs, output
from ptree_cf.cli.model_flags import MODELS, similarity_flags
from ptree_cf.sharded.build import write_shards

_FOLDER = click.Path(exists=True, file_okay=False)


def _out_folder_flag(help_text: str) -> Callable[[terminal.Command], terminal.Command]:
    return click.option("-o", "--out", type=click.Path(), required=True, help=help_text)


@click.command("shard")
@click.argument("parquet", type=click.Path(exists=True), nargs=-1, required=True)
@_out_folder_flag("The new folder of shards.")
@click.option(
    "--shards", type=int, help="The number of shards.  [default: as few as memory allows]"
)
@inputs.frame_flags
@terminal.scheduler_flag
def shard_command(
    parquet: tuple[str, ...], out: str, shards: int | None, scheduler: str | None, **flags: Any
) -> None:
    """Split a folder of Parquet files into shards by user, without loading all the ratings."""
    options = inputs.frame_options(flags)
    with dask.connected(scheduler) as client, terminal.working("Sharding"):
        origins = write_shards(parquet, out, client, shards, **options)
        sharded = cf.ShardedRatings(out, client)
    inputs.note_reading(parquet, origins, inputs.count_ratings(sharded))
    click.echo(f"Wrote {out}: {sharded!r}.", err=True)


@click.command("neighbors")
@click.argument("shards", type=_FOLDER)
@click.option(
    "-n",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="The number of neighbours for each item.",
)
@similarity_flags
@terminal.scheduler_flag
@terminal.format_flag
def neighbors_command(
    shards: str, n: int, scheduler: str | None, output_format: str, **flags: Any
) -> None:
    """List the most similar items to every item, from the folder that `shard` wrote."""
    options = {name: value for name, value in flags.items() if terminal.is_given(name)}
    model = MODELS["item-knn"](**options)
    with dask.connected(scheduler) as client, terminal.working("Comparing"):
        table = cf.ShardedRatings(shards, client).similar_items(model, n)
    output.print_results(table, output_format)


@click.command("deviations")
@click.argument("shards", type=_FOLDER)
@_out_folder_flag("The new folder of Parquet files.")
@terminal.scheduler_flag
def deviations_command(shards: str, out: str, scheduler: str | None) -> None:
    """Write Slope One's deviation for each pair of items, from the folder that `shard` wrote."""
    with dask.connected(scheduler) as client, terminal.working("Slope One"):
        cf.ShardedRatings(shards, client).write_deviations(out)
    click.echo(f"Wrote {out}.", err=True)
