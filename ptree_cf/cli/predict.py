"""`ptree-cf predict`, `recommend` and `similar`: the commands that ask a saved model."""

from __future__ import annotations

import os
import re
import warnings
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import click

import ptree_cf as cf
from ptree import terminal
from ptree.parallel import dask
from ptree.readers.source import is_parquet, reading
from ptree_cf.cli import inputs, output
from ptree_cf.data.id_index import UNKNOWN, IdIndex, as_ids
from ptree_cf.models.base import Model
from ptree_cf.reading import netflix
from ptree_cf.reading.ratings import read_table

if TYPE_CHECKING:
    import polars as pl

_model = click.argument("path", metavar="MODEL", type=terminal.FILE)
_count = click.option(
    "-n", type=click.IntRange(1), default=10, show_default=True, help="The length of a list."
)
_showing = terminal.together(
    click.option(
        "--titles", type=terminal.FILE_OR_FOLDER, help="A file of item ids and titles to show."
    ),
    terminal.encoding_flag,
    terminal.format_flag,
)


@click.command()
@_model
@click.argument("pairs", type=terminal.FILE)
@inputs.column_flags("user", "item")
@_showing
def predict(path: str, pairs: str, user: str | None, item: str | None, **showing: Any) -> None:
    """Predict a rating for each user and item in the file PAIRS, in its order.

    For the Netflix Prize's qualifying or probe file, the default output is its answer file.
    """
    model = _load(path)
    with terminal.working("Predicting"):
        types, encoding = model.ratings.id_types, showing["encoding"]
        asked = read_table(
            pairs, user=user, item=item, rating=False, time=False, id_types=types, encoding=encoding
        )
        table = model.predict(asked["user"], asked["item"], details=True)
    if os.path.isfile(pairs) and not is_parquet(pairs) and not pairs.lower().endswith(".zip"):
        with reading(pairs, encoding) as text:
            if netflix.is_netflix(text) and not (inputs.is_given("form") or showing["titles"]):
                click.echo(netflix.answers(text.whole(), table["prediction"].to_numpy()), nl=False)
                return
    _show(table, model, **showing)


@click.command()
@_model
@click.argument("users", metavar="[USER]...", nargs=-1)
@click.option("--all", "everyone", is_flag=True, help="For every user that the model knows.")
@click.option(
    "--history",
    multiple=True,
    metavar="ITEM[=RATING]",
    help="For someone new, who rated or bought this. Repeatable.",
)
@_count
@click.option("--allow", multiple=True, metavar="ITEM", help="Only these. Repeatable.")
@click.option("--deny", multiple=True, metavar="ITEM", help="Never these. Repeatable.")
@click.option("--include-seen", is_flag=True, help="Also the user's own items.")
@click.option("--rank-by", type=click.Choice(["auto", "rating"]), default="auto", show_default=True)
@click.option("--explain", is_flag=True, help="Name the three largest parts of each score.")
@terminal.scheduler_flag
@_showing
def recommend(
    path: str,
    users: tuple[str, ...],
    everyone: bool,
    history: tuple[str, ...],
    n: int,
    allow: tuple[str, ...],
    deny: tuple[str, ...],
    include_seen: bool,
    rank_by: Any,
    explain: bool,
    scheduler: str | None,
    **showing: Any,
) -> None:
    """List the best items for each USER."""
    if bool(users) + everyone + bool(history) != 1:
        raise click.UsageError("give one or more users, or --all, or --history")
    model = _load(path)
    user_ids, item_ids = model.ratings.user_ids, model.ratings.item_ids
    new_user = _history(history, model.ratings) if history else None
    with dask.connected(scheduler) as client, terminal.working("Recommending"):
        table = model.recommend(
            _ids(users, user_ids),
            n,
            history=new_user,
            allow=_ids(allow, item_ids),
            deny=_ids(deny, item_ids),
            include_seen=include_seen,
            rank_by=rank_by,
            client=client,
        )
    titles = _titles(model, showing["titles"], showing["encoding"])
    if explain:
        table = with_reasons(table, model, titles, new_user, rank_by)
    output.write(_titled(table.drop(["user"] * bool(history)), titles), showing["form"])


@click.command()
@_model
@click.argument("items", metavar="[ITEM]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="For every item that the model knows.")
@_count
@_showing
def similar(path: str, items: tuple[str, ...], everything: bool, n: int, **showing: Any) -> None:
    """List the items nearest to each ITEM."""
    if bool(items) == everything:
        raise click.UsageError("give one or more items, or --all")
    model = _load(path)
    if not isinstance(model, cf.ItemKNN | cf.SVD | cf.EASE):
        raise ValueError(
            f"{type(model).__name__} does not compare items: fit item-knn, svd or ease"
        )
    with terminal.working("Comparing"):
        table = model.similar_items(
            [_id(item, model.ratings.item_ids) for item in items] or None, n
        )
    _show(table, model, **showing)


def with_reasons(
    lists: pl.DataFrame,
    model: Model,
    titles: dict[Any, str],
    history: Any = None,
    rank_by: str = "auto",
) -> pl.DataFrame:
    """`lists` with a column that names the largest parts of each score."""
    import polars as pl

    def name(part: str, neighbor: Any, voter: str) -> str:
        if neighbor is None:
            return part
        return f"user {neighbor}" if voter == "UserKNN" else titles.get(neighbor, str(neighbor))

    def reasons(user: Any, item: Any) -> str:
        of: Any = "recommendation" if rank_by == "auto" else "prediction"
        parts = model.explain(user, item, history=history, of=of, clip=False)
        largest = parts.sort("contribution", descending=True, maintain_order=True).head(3)
        voters = "model" if "model" in parts else pl.lit(type(model).__name__)
        rows = largest.select("part", "neighbor", voters, "contribution").rows()
        return "; ".join(f"{name(*source)} {share:+.2f}" for *source, share in rows)

    rows = lists.select("user", "item", "fallback").rows()
    because = [None if fallback else reasons(user, item) for user, item, fallback in rows]
    return lists.with_columns(pl.Series("because", because, pl.String))


def _load(path: str) -> Model:
    model = cf.load(path)
    if not isinstance(model, Model):
        raise ValueError(f"{path} holds ratings, not a model: make one with `ptree-cf fit`")
    return model


def _id(text: str, known: IdIndex) -> int | str:
    if known.type is int and not re.fullmatch("0|-?[1-9][0-9]*", text):
        raise ValueError(f"this model's {known.role} ids are plain integers, but {text!r} is not")
    return int(text) if known.type is int else text


def _ids(texts: tuple[str, ...], known: IdIndex) -> list[int | str] | None:
    """Typed ids, or None for none. A slip of the finger gets a warning."""
    ids = [_id(text, known) for text in texts]
    places = known.find(as_ids(ids, known.role))
    if unknown := [repr(each) for each, place in zip(ids, places, strict=True) if place == UNKNOWN]:
        warnings.warn(f"the model does not know {known.role} {', '.join(unknown)}", stacklevel=1)
    return ids or None


def _history(entries: tuple[str, ...], known: cf.Ratings) -> dict[Any, float]:
    items, ratings = [], []
    for entry in entries:
        item, _, rating = entry.rpartition("=")
        is_id = known.item_ids.type is str and entry in known.items
        if is_id or not item:
            item, rating = entry, str(known.scale[1])
        try:
            ratings.append(float(Fraction(rating.replace(",", "."))))  # which refuses NaN
        except (ValueError, ZeroDivisionError):
            raise ValueError(f"--history takes ITEM or ITEM=RATING, not {entry!r}") from None
        items.append(item)
    return dict(zip(_ids(tuple(items), known.item_ids) or (), ratings, strict=True))


def _titles(model: Model, path: str | None, encoding: str) -> dict[Any, str]:
    if path is None:
        return {}
    items = cf.read_items(
        path, like=model.ratings, encoding=inputs.given_encoding({"encoding": encoding})
    )
    if "title" not in items:
        raise ValueError(f"{path} has no title column among {items.columns}: name it 'title'")
    titles = dict(items.select("item", "title").drop_nulls().rows())
    if not any(item in titles for item in model.ratings.items.tolist()):
        raise ValueError(f"{path} has a title for none of the model's items")
    return titles


def _titled(table: pl.DataFrame, titles: dict[Any, str]) -> pl.DataFrame:
    import polars as pl

    for column, name in ("item", "title"), ("neighbor", "neighbor_title"):
        if titles and column in table:
            found = table[column].replace_strict(titles, default=None, return_dtype=pl.String)
            table.insert_column(table.columns.index(column) + 1, found.alias(name))
    return table


def _show(table: pl.DataFrame, model: Model, titles: str | None, encoding: str, form: str) -> None:
    output.write(_titled(table, _titles(model, titles, encoding)), form)
