"""The benchmarks' ratings. Generated ones are cached under ``build/benchmarks`` between runs."""

import hashlib
import inspect
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from ptree_cf import datasets
from ptree_cf.reading import read_table

Triples = tuple[NDArray, NDArray, NDArray]  # users, items and ratings

FOLDER = Path(__file__).parents[2] / "build" / "benchmarks"

GENERATORS = {
    "1M": partial(datasets.netflix_like, users=4_802),
    "10M": partial(datasets.netflix_like, users=48_019),
    "100M": partial(datasets.netflix_like),
    "long-tail": partial(datasets.long_tail),
    # Enough users that the 4s and 5s of four fifths of their ratings are 10 million.
    "10M-likes": partial(datasets.netflix_like, users=107_000),
    "1Mx1M": partial(datasets.long_tail, users=1_000_000, items=1_000_000, ratings=20_000_000),
}
REAL = {"ml-100k": "u.data", "ml-latest-small": "ratings.csv", "movietweetings-100k": "ratings.dat"}


def label(name: str) -> str:
    return name if name in REAL else f"{name} (generated)"


def load(name: str) -> datasets.Generated:
    generate = GENERATORS[name]
    # The file's name has a hash of the generator, so a change to it cannot load stale data.
    recipe = f"{inspect.getsource(datasets)} {generate.keywords} {np.__version__}"
    path = FOLDER / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}.npz"
    if not path.exists():
        for stale in FOLDER.glob(f"{name}-{'?' * 12}.npz"):
            stale.unlink()
        with scratch_file(path.name) as unfinished:
            np.savez(unfinished, **generate()._asdict())
            unfinished.replace(path)
    with np.load(path) as arrays:
        return datasets.Generated(**arrays)


def rows(data: datasets.Generated, chosen: slice | NDArray) -> datasets.Generated:
    return datasets.Generated(*(column[chosen] for column in data))


def split(name: str) -> tuple[datasets.Generated, datasets.Generated]:
    """Nine tenths to train on and one to test on. The rows are already in random order."""
    data = load(name)
    cut = len(data.values) // 10
    return rows(data, slice(cut, None)), rows(data, slice(cut))


def find_real(name: str, file: str | None = None) -> Path | None:
    """A file of a public data set under PTREE_DATA. If there is none, say so and return None."""
    file = file or REAL[name]
    folders = filter(None, os.environ.get("PTREE_DATA", "").split(os.pathsep))
    path = next(filter(Path.is_file, (Path(each, name, file) for each in folders)), None)
    if path is None:
        click.echo(f"Skipped {name}: PTREE_DATA holds no {name}/{file}.", err=True)
    return path


def split_real(path: Path) -> tuple[Triples, Triples]:
    """The test rows are those, in file order, where ``RandomState(0).rand(n) < 0.2``."""
    users, items, values = (column.to_numpy() for column in read_table(path)[:, :3])
    held = np.random.RandomState(0).rand(len(values)) < 0.2
    return (users[~held], items[~held], values[~held]), (users[held], items[held], values[held])


def split_known(name: str) -> tuple[datasets.Generated, datasets.Generated] | None:
    """Split generated or real ratings, if the latter are there.

    Real ids are numbered from 0, and their test keeps only the users and items of the training
    part, so that no side can answer with a mere fallback.
    """
    if name in GENERATORS:
        return split(name)
    if (path := find_real(name)) is None:
        return None
    train, test = (datasets.Generated(*part) for part in split_real(path))
    users, items = np.unique(train.users), np.unique(train.items)
    test = rows(test, np.isin(test.users, users) & np.isin(test.items, items))
    train, test = (
        part._replace(users=users.searchsorted(part.users), items=items.searchsorted(part.items))
        for part in (train, test)
    )
    return train, test


@contextmanager
def scratch_file(name: str) -> Iterator[Path]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER, ignore_cleanup_errors=True) as folder:
        yield Path(folder) / name
