"""`ptree-cf recommend`: a saved model's top-N recommendations, with optional explanations."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ptree_cf as cf
from ptree import terminal
from ptree.parallel import dask
from ptree_cf.cli import output
from ptree_cf.cli.model_flags import MODELS
from ptree_cf.cli.saved_model import length_flag, load_model_file, model_argument, parse_ids
from ptree_cf.cli.titles import read_titles, title_flags, with_titles
from ptree_cf.models.base import Model

if TYPE_CHECKING:
    import polars as pl

_N_REASONS = 3
INCLUDE_SEEN: dict[str, Any] = {"no": False, "yes": True, "only": "only"}

filter_flags = terminal.together(
    click.option(
        "--allow", multiple=True, metavar="ITEM", help="Recommend only these items. Repeatable."
    ),
    click.option(
        "--deny", multiple=True, metavar="ITEM", help="Never recommend these items. Repeatable."
    ),
    click.option(
        "--include-seen",
        type=click.Choice(list(INCLUDE_SEEN)),
        default="no",
        metavar="[only]",
        help="Also recommend items that the user has, or only those.",
    ),
)


class ListCommand(click.Command):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        """Let `--include-seen` stand alone. Click would take a user after it for its value."""
        for at, (word, following) in enumerate(zip(args, [*args[1:], ""], strict=False)):
            if word == "--include-seen" and following not in INCLUDE_SEEN:
                args[at] += "=yes"
        return super().parse_args(context, args)


@click.command("recommend", cls=ListCommand)
@model_argument
@click.argument("users", metavar="[USER]...", nargs=-1)
@click.option("--user", "more_users", multiple=True, help="The same as USER. Repeatable.")
@click.option("--all", "all_users", is_flag=True, help="For every user that the model knows.")
@click.option(
    "--history",
    multiple=True,
    metavar="ITEM[=RATING]",
    help="An item that a new user, or one USER since the fit, has rated or bought. For an event "
    "log, the number is a weight. Repeatable, oldest first.",
)
@length_flag
@filter_flags
@click.option(
    "--rank-by",
    type=click.Choice(["auto", "rating"]),
    default="auto",
    show_default=True,
    help="Rank by the model's own top-N score, or by the predicted rating.",
)
@click.option("--explain", is_flag=True, help="Name the three largest parts of each score.")
@terminal.scheduler_flag
@title_flags
@terminal.format_flag
@output.parquet_flag
def recommend_command(
    path: str,
    mmap: bool,
    users: tuple[str, ...],
    more_users: tuple[str, ...],
    all_users: bool,
    history: tuple[str, ...],
    n: int,
    allow: tuple[str, ...],
    deny: tuple[str, ...],
    include_seen: str,
    rank_by: Any,
    explain: bool,
    scheduler: str | None,
    titles_path: str | None,
    encoding: str,
    output_format: str,
    out: Path | None,
) -> None:
    """List the best items for each USER.

    MODEL is a file that `fit` wrote.
    """
    users += more_users
    if all_users == bool(users or history):
        raise click.UsageError("give one or more users, or --all, or --history")
    if history and len(users) > 1:
        raise click.UsageError("--history belongs to one user")
    output.check_parquet_output(out)
    model = load_model_file(path, mmap)
    ratings = model.ratings
    new_user = _parse_history(history, ratings) if history else None
    with dask.connected(scheduler) as client, terminal.working("Recommending"):
        table = model.recommend(
            parse_ids(users, ratings.user_ids) or None,
            n,
            history=new_user,
            allow=parse_ids(allow, ratings.item_ids) or None,
            deny=parse_ids(deny, ratings.item_ids) or None,
            include_seen=INCLUDE_SEEN[include_seen],
            rank_by=rank_by,
            client=client,
        )
    titles = read_titles(titles_path, encoding, ratings)
    if explain:
        table = with_reasons(table, model, titles, new_user, rank_by)
    if history and not users:
        table = table.drop("user")  # A new user has no id.
    output.print_or_write(with_titles(table, titles), output_format, out)


def with_reasons(
    recommendations: pl.DataFrame,
    model: Model,
    titles: dict[Any, str],
    history: Any = None,
    rank_by: str = "auto",
) -> pl.DataFrame:
    """Add a column, `because`, that names the largest parts of each recommendation's score."""
    import polars as pl

    explained: Any = "recommendation" if rank_by == "auto" else "prediction"

    def describe_part(part: dict[str, Any]) -> str:
        neighbor = part["neighbor"]
        if neighbor is None:
            source = part["part"]
        # A blend's explanation says which of its models each part came from.
        elif part.get("model", type(model).__name__) == MODELS["user-knn"].__name__:
            source = f"user {neighbor}"
        else:
            source = titles.get(neighbor, str(neighbor))
        return f"{source} {part['contribution']:+.2f}"

    def reasons(user: Any, item: Any) -> str:
        parts = model.explain(user, item, history=history, of=explained, clip=False)
        # Polars takes several times as long to sort a few rows as the model does to explain them.
        largest = (-parts["contribution"].to_numpy()).argsort(kind="stable")[:_N_REASONS]
        return "; ".join(describe_part(parts.row(at, named=True)) for at in largest.tolist())

    rows = recommendations.select("user", "item", "fallback").rows()
    because = [None if fallback else reasons(user, item) for user, item, fallback in rows]
    return recommendations.with_columns(pl.Series("because", because, pl.String))


def _parse_history(entries: Sequence[str], ratings: cf.Ratings) -> list[Any] | dict[Any, float]:
    """Parse ITEM or ITEM=RATING entries. An item without a rating gets the top of the scale.

    For an event log, plain items keep their order and repeats, and an item's weights add up.
    """
    items, values = [], []
    for entry in entries:
        item, _, rating = entry.rpartition("=")
        is_known_id = ratings.item_ids.type is str and entry in ratings.items  # It may contain "=".
        if is_known_id or not item:
            item, rating = entry, str(ratings.scale[1])
        try:
            # Unlike float(), Fraction() refuses "nan" and "inf".
            values.append(float(Fraction(rating.replace(",", "."))))
        except (ValueError, ZeroDivisionError):
            raise ValueError(f"--history takes ITEM or ITEM=RATING, not {entry!r}") from None
        items.append(item)
    ids = parse_ids(items, ratings.item_ids)
    if ratings.is_event_log and items == list(entries):
        return ids
    history: dict[Any, float] = {}
    for id_, value in zip(ids, values, strict=True):
        earlier = history.pop(id_, 0)  # An item takes the place of its latest entry.
        history[id_] = value + earlier * ratings.is_event_log
    return history
