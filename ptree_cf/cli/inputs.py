"""The flags that say how to read ratings and which to hold out, and the code that obeys them."""

from collections.abc import Callable
from typing import Any, get_args

import click
from click.core import ParameterSource

import ptree_cf as cf
from ptree.storage import container
from ptree.terminal import FILE, Command, encoding_flag, together
from ptree_cf.evaluation.splits import By, Split

Flags = dict[str, Any]

_ROLES = ("user", "item", "rating", "time")


def column_flags(*roles: str) -> Callable[[Command], Command]:
    """A flag for each role, such as `--user`, that says which column of the file has it."""
    text = "The {} column: a name, or a position from 1."
    return together(
        *(click.option(f"--{role}", metavar="COLUMN", help=text.format(role)) for role in roles)
    )


frame_flags = together(
    column_flags(*_ROLES),
    click.option(
        "--no-rating", is_flag=True, help="Read the file as an event log, without ratings."
    ),
    click.option("--no-time", is_flag=True, help="Leave the time column out."),
    click.option(
        "--duplicates",
        type=click.Choice(["first", "last", "mean"]),
        help="What to keep if a user rated an item twice and no time says which is later.",
    ),
)
reading_flags = together(
    frame_flags,
    click.option("--baskets", is_flag=True, help="The file has a customer's items on each line."),
    click.option("--separator", metavar="TEXT", help="The text between the items of a basket."),
    encoding_flag,
)

probe_flag = click.option(
    "--probe", type=FILE, help="A file of (user, item) pairs to leave out of training."
)

split_flags = together(
    probe_flag,
    click.option("--test", type=FILE, help="Train on all of RATINGS and test on this file."),
    click.option(
        "--holdout",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        default=0.2,
        show_default=True,
        help="The share of RATINGS to test on.",
    ),
    click.option(
        "--by",
        type=click.Choice(get_args(By)),
        default="random",
        show_default=True,
        help="Hold out random ratings, a share of each user's ratings, or the latest ones.",
    ),
)


def frame_options(flags: Flags) -> Flags:
    """Turn the values of `frame_flags` into keyword arguments for `read_ratings`."""
    options = {name: flags[name] for name in (*_ROLES, "duplicates")}
    for role in "rating", "time":
        if flags[f"no_{role}"]:
            refuse_together(role, f"no_{role}")
            options[role] = False
    return options


def read_input(path: str, flags: Flags, like: cf.Ratings | None = None) -> cf.Ratings:
    """Read ratings, baskets or saved ratings. With `like`, the ids take the types of its ids."""
    options = frame_options(flags)
    is_stored = container.is_stored(path)
    if not is_stored and not flags["baskets"]:
        return cf.read_ratings(path, like=like, encoding=flags["encoding"], **options)
    if given := [name for name in options if options[name] is not None]:
        kind = "holds saved ratings" if is_stored else "is read as baskets"
        raise click.UsageError(f"--{given[0]} is for text files with columns, and {path} {kind}")
    if not is_stored:
        return cf.read_baskets(
            path, separator=flags["separator"], like=like, encoding=flags["encoding"]
        )
    stored = cf.load(path)
    if not isinstance(stored, cf.Ratings):
        raise ValueError(f"{path} holds a model, not ratings")
    return stored


def hold_out(ratings: cf.Ratings, flags: Flags) -> tuple[Split, str]:
    """Return the training and test ratings, and a sentence that says how they were chosen."""
    if path := flags["test"]:
        if flags["baskets"]:
            raise click.UsageError("baskets have no user ids by which to match a --test file")
        test = read_input(path, flags, like=ratings)
        return (ratings, test), f"Tested on the {len(test):,} rows of {path}."
    if path := flags["probe"]:
        train, test = cf.split_probe(ratings, path, encoding=flags["encoding"])
        return (train, test), f"Tested on the {len(test):,} pairs of {path}, taken out of training."
    train, test = cf.split(ratings, flags["holdout"], flags["by"], flags["seed"])
    return (train, test), f"Tested on {len(test):,} held out ({flags['by']} split)."


def given_encoding(flags: Flags) -> str | None:
    """The `--encoding` if the user gave one, else None, so that an item file can use its own."""
    return flags["encoding"] if is_given("encoding") else None


def is_given(name: str) -> bool:
    """Whether the user gave this parameter, rather than leaving it at its default."""
    source = click.get_current_context().get_parameter_source(name)
    return source not in (None, ParameterSource.DEFAULT)


def refuse_together(*names: str) -> None:
    """Raise a usage error if the user gave more than one of these flags."""
    given = [f"--{name.replace('_', '-')}" for name in names if is_given(name)]
    if len(given) > 1:
        raise click.UsageError(f"{' and '.join(given)} cannot be used together")
