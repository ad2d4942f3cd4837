"""The commands for ratings that exceed memory: `shard`, and those that read its folder."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

import ptree_cf as cf
from ptree import terminal
from ptree.parallel import dask
from ptree.storage.remote import Remote, locate
from ptree_cf.cli import inputs, output
from ptree_cf.cli.model_flags import MODELS, similarity_flags
from ptree_cf.cli.recommend import INCLUDE_SEEN, ListCommand, filter_flags
from ptree_cf.cli.saved_model import length_flag, parse_ids
from ptree_cf.sharded.build import write_shards
from ptree_cf.sharded.ratings import is_shard_name

_MODEL_OPTIONS = {
    "item-knn": ("similarity", "correction", "list_k", "cooccurrence_damping"),
    "sparse-ease": ("k", "regularization", "popularity_penalty", "activity_exponent"),
}


class PathOrURL(click.Path):
    """A URL is passed on as it is, and a path is checked."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return value if is_url(value) else super().convert(value, param, ctx)


def is_url(value: Any) -> bool:
    return isinstance(locate(value), Remote)


def _parse_storage_options(
    _: click.Context, __: click.Parameter, entries: tuple[str, ...]
) -> dict[str, Any]:
    options = {}
    for key, equals, text in (entry.partition("=") for entry in entries):
        if not (key and equals):  # The entry may be a secret, so the message leaves it out.
            raise click.BadParameter("give each as KEY=VALUE")
        options[key] = text
        if text in ("true", "false") or text.startswith("{"):
            with suppress(ValueError):
                options[key] = json.loads(text)
    return options


def _out_flag(help_text: str) -> Callable[[terminal.Command], terminal.Command]:
    return click.option("-o", "--out", type=PathOrURL(), required=True, help=help_text)


_shards_argument = click.argument("shards", type=PathOrURL(exists=True, file_okay=False))
cluster_flags = terminal.together(
    terminal.scheduler_flag,
    click.option(
        "--storage-option",
        "storage_options",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_parse_storage_options,
        help="An option of the file system of a URL, such as endpoint_url=... Repeatable.",
    ),
)


@contextmanager
def _working(label: str, scheduler: str | None, *places: str) -> Iterator[Any]:
    """Show progress, and yield the client if there is one."""
    if not any(map(is_url, places)):
        terminal.refuse_given(["storage_options"], "is for URLs, and there is none")
    with dask.connected(scheduler) as client, terminal.working(label):
        yield client


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if terminal.is_given(name)}


@click.command("shard")
@click.argument("parquet", type=PathOrURL(exists=True), nargs=-1, required=True)
@_out_flag("The new folder of shards.")
@click.option(
    "--shards", type=int, help="The number of shards.  [default: as few as memory allows]"
)
@inputs.frame_flags
@cluster_flags
def shard_command(
    parquet: tuple[str, ...],
    out: str,
    shards: int | None,
    scheduler: str | None,
    storage_options: dict[str, Any],
    **flags: Any,
) -> None:
    """Split a folder of Parquet files into shards by user, without loading all the ratings.

    Here and in the commands that read shards, each file or folder may be a URL, such as s3://...
    """
    options = inputs.frame_options(flags)
    with _working("Sharding", scheduler, *parquet, out) as client:
        origins = write_shards(parquet, out, client, shards, storage_options, **options)
        sharded = cf.ShardedRatings(out, client, storage_options=storage_options)
    names = [str(locate(each)) for each in parquet]
    inputs.note_reading(names, origins, inputs.count_ratings(sharded))
    terminal.note(f"Wrote {locate(out)}: {sharded!r}.")


def holds_shards(paths: tuple[str, ...]) -> bool:
    """Whether a command's inputs are one folder of shards. A URL can be nothing else."""
    path, *others = paths
    if others and any(map(is_url, paths)):
        raise click.UsageError("a URL must be the only input, and be a folder of shards")
    is_folder = not others and os.path.isdir(path)
    return is_url(path) or (is_folder and any(map(is_shard_name, os.listdir(path))))


def fit_to_shards(
    shards: str,
    out: str,
    name: str | None,
    scheduler: str | None,
    storage_options: dict[str, Any],
    flags: dict[str, Any],
) -> None:
    """Do the work of `fit` on a folder of shards."""
    if name is not None and name not in _MODEL_OPTIONS:
        raise click.UsageError(f"shards take --model {' or '.join(_MODEL_OPTIONS)}, not {name}")
    if is_shard_name(os.path.basename(out if is_url(out) else os.path.realpath(out))):
        raise click.UsageError("--out names a shard: give the model another name")
    with _working("Fitting", scheduler, shards, out) as client:
        sharded = cf.ShardedRatings(shards, client, storage_options=storage_options)
        name = name or ("sparse-ease" if sharded.is_event_log else "item-knn")
        unused = flags.keys() - _MODEL_OPTIONS[name]
        terminal.refuse_given(unused, f"has no effect when {name} is fitted to shards")
        sharded.fit(MODELS[name](**_given(flags))).save(out, storage_options=storage_options)
    terminal.note(f"Fitted {name} to {sharded!r}. Wrote {locate(out)}, which has no ratings.")


@click.command("lists", cls=ListCommand)
@click.argument("path", metavar="MODEL", type=PathOrURL(exists=True, dir_okay=False))
@_shards_argument
@_out_flag("The new folder of Parquet files.")
@length_flag
@filter_flags
@cluster_flags
def lists_command(
    path: str,
    shards: str,
    out: str,
    n: int,
    allow: tuple[str, ...],
    deny: tuple[str, ...],
    include_seen: str,
    scheduler: str | None,
    storage_options: dict[str, Any],
) -> None:
    """Write the list of every user in the folder that `shard` wrote, as Parquet.

    MODEL is a file that `fit` wrote, usually from the same shards.
    """
    with _working("Recommending", scheduler, path, shards, out) as client:
        if not isinstance(model := cf.load(path, storage_options=storage_options), cf.Model):
            raise ValueError(f"{locate(path)} holds no model: make one with `ptree-cf fit`")
        sharded = cf.ShardedRatings(shards, client, storage_options=storage_options)
        sharded.write_recommendations(
            model,
            out,
            n,
            allow=parse_ids(allow, model.ratings.item_ids) or None,
            deny=parse_ids(deny, model.ratings.item_ids) or None,
            include_seen=INCLUDE_SEEN[include_seen],
        )
    terminal.note(f"Wrote the lists of {sharded.columns.size:,} users to {locate(out)}.")


@click.command("neighbors")
@_shards_argument
@click.option(
    "-n",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="The number of neighbours for each item.",
)
@similarity_flags
@cluster_flags
@terminal.format_flag
def neighbors_command(
    shards: str,
    n: int,
    scheduler: str | None,
    storage_options: dict[str, Any],
    output_format: str,
    **flags: Any,
) -> None:
    """List the most similar items to every item, from the folder that `shard` wrote."""
    model = MODELS["item-knn"](**_given(flags))
    with _working("Comparing", scheduler, shards) as client:
        sharded = cf.ShardedRatings(shards, client, storage_options=storage_options)
        table = sharded.similar_items(model, n)
    output.print_results(table, output_format)


@click.command("deviations")
@_shards_argument
@_out_flag("The new folder of Parquet files.")
@cluster_flags
def deviations_command(
    shards: str, out: str, scheduler: str | None, storage_options: dict[str, Any]
) -> None:
    """Write Slope One's deviation for each pair of items, from the folder that `shard` wrote."""
    with _working("Slope One", scheduler, shards, out) as client:
        cf.ShardedRatings(shards, client, storage_options=storage_options).write_deviations(out)
    terminal.note(f"Wrote {locate(out)}.")
