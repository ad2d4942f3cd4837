"""The generated ratings, kept under ``build/benchmarks`` between runs."""

import hashlib
import inspect
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from ptree_cf import datasets

FOLDER = Path(__file__).parent.parent / "build" / "benchmarks"

GENERATORS = {
    "1M": partial(datasets.netflix_like, users=4_802),
    "10M": partial(datasets.netflix_like, users=48_019),
    "100M": partial(datasets.netflix_like),
    "long-tail": partial(datasets.long_tail),
}


def label(name: str) -> str:
    return f"{name} (generated)"


def load(name: str) -> datasets.Generated:
    generate = GENERATORS[name]
    # The file's name follows the recipe, so a changed generator never meets stale data.
    recipe = f"{inspect.getsource(datasets)} {generate.keywords} {np.__version__}"
    path = FOLDER / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}.npz"
    if not path.exists():
        for stale in FOLDER.glob(f"{name}-*.npz"):
            stale.unlink()
        with scratch_file(path.name) as unfinished:
            np.savez(unfinished, **generate()._asdict())
            unfinished.replace(path)
    with np.load(path) as arrays:
        return datasets.Generated(**arrays)


@contextmanager
def scratch_file(name: str) -> Iterator[Path]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER, ignore_cleanup_errors=True) as folder:
        yield Path(folder) / name
