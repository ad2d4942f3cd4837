"""Models by name, and the flags for their options."""

import warnings
from collections.abc import Sequence
from typing import Any

import click

import ptree_cf as cf
from ptree.terminal import FILE_OR_FOLDER, together
from ptree_cf.cli.inputs import Flags, given_encoding, is_given
from ptree_cf.models.base import Model
from ptree_cf.models.knn.models import EFFECTS
from ptree_cf.models.slope_one.model import SCHEMES
from ptree_cf.similarity.measures import CORRECTIONS, SIMILARITIES

MODELS: dict[str, Any] = {
    "item-knn": cf.ItemKNN,
    "user-knn": cf.UserKNN,
    "slope-one": cf.SlopeOne,
    "svd": cf.SVD,
    "local-svd": cf.LocalSVD,
    "blend": cf.Blend,
    "baseline": cf.Baseline,
    "ease": cf.EASE,
    "popular": cf.Popular,
}

_OPTIONS = {name: make().options() for name, make in MODELS.items()}
_FOR_ANY = ("seed", "memory", "threads")


def _flag(option: str, kind: Any, text: str = "", flag: str | None = None) -> Any:
    """A flag for an option, whose help names the models that have it, and their defaults."""
    owners: dict[Any, list[str]] = {}
    for name, options in _OPTIONS.items():
        if option in options:
            owners.setdefault(options[option], []).append(name)
    uses = [f"{', '.join(names)}: {'auto' if v is None else v}" for v, names in owners.items()]
    settings: dict[str, Any] = {"type": kind, "help": f"{text}  [{'; '.join(uses)}]".strip()}
    if isinstance(kind, tuple):
        settings["type"] = click.Choice([choice or "none" for choice in kind])
        settings["callback"] = lambda _, __, value: None if value == "none" else value
    return click.option(flag or f"--{option.replace('_', '-')}", option, **settings)


seed_and_limits = together(
    click.option("--seed", default=0, show_default=True, help="For splits and random starts."),
    click.option("--memory", type=float, metavar="BYTES", help="For pairs' values, such as 2e9."),
    click.option("--threads", type=int, help="[default: all CPUs]"),
)

similarity_flags = together(
    _flag("similarity", ("auto", *SIMILARITIES)), _flag("correction", ("auto", *CORRECTIONS))
)

model_flags = together(
    _flag("k", int, "The neighbours that vote."),
    similarity_flags,
    _flag("effects", EFFECTS),
    _flag("damping", float, "Added to the sum of the similarities."),
    click.option(
        "--closed/--open", default=True, help="Whether ties with the k-th neighbour vote."
    ),
    _flag("scheme", SCHEMES),
    _flag("factors", int),
    _flag("epochs", int),
    _flag("learning_rate", float),
    _flag("regularization", float),
    click.option(
        "--item-features", type=FILE_OR_FOLDER, help="For svd: a file of items and genres or such."
    ),
    _flag("users", int, "The users in a support.", "--support-users"),
    _flag("items", int, "The items in a support.", "--support-items"),
    seed_and_limits,
)


def suited(known: cf.Ratings) -> list[str]:
    """The models that can learn from these ratings."""
    return [name for name in MODELS if not (known.is_purchase_log and MODELS[name].needs_ratings)]


def build(names: Sequence[str], flags: Flags, known: cf.Ratings) -> dict[str, Model]:
    """Each model, with those of the given flags that it has an option for."""
    given = {option for options in _OPTIONS.values() for option in options if is_given(option)}
    if path := flags["item_features"]:
        items = cf.read_items(path, like=known, encoding=given_encoding(flags))
        flags = flags | {"item_features": items}
    if "regularization" in given and {"svd", "ease"} <= set(names):
        raise click.UsageError(
            "--regularization has another scale for svd than for ease: run them apart"
        )
    if unsuited := [name for name in names if name not in suited(known)]:
        raise ValueError(
            f"{unsuited[0]} needs ratings, and this is a purchase log: name a rating column with "
            "rating=, or use --model item-knn, ease or popular"
        )
    models = {
        name: MODELS[name](**{option: flags[option] for option in given & _OPTIONS[name].keys()})
        for name in names
    }
    for option in sorted(given.difference(_FOR_ANY, *(_OPTIONS[name] for name in models))):
        owner = next(name for name in MODELS if option in _OPTIONS[name])
        warnings.warn(f"the option {option!r} has no effect without --model {owner}", stacklevel=1)
    return models
