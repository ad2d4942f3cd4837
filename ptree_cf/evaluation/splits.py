"""Holding ratings out. Row order plays no part, and nothing of a test part reaches training."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from ptree._util.arrays import Array, indptr_of
from ptree._util.validation import check_whole
from ptree.parallel.threads import interruptible
from ptree.storage.atomic_write import PathLike
from ptree_cf._validation import check_choice, check_number, check_seed
from ptree_cf.data.deduplicate import sort_coo
from ptree_cf.data.id_index import UNKNOWN, as_ids
from ptree_cf.data.ratings import Ratings, check_ratings
from ptree_cf.reading.ratings import read_table

By = Literal["random", "user", "time"]
Split = tuple[Ratings, Ratings]


def split(ratings: Ratings, test: float = 0.2, by: By = "random", seed: int = 0) -> Split:
    """Training and test ratings, with the share `test` held out.

    "random" draws from all the ratings. "user" draws that share of each user's, and leaves each
    at least one. "time" holds out the latest, and keeps ratings of one moment together.
    """
    _check(ratings, by)
    if not 0 < check_number(test, "test") < 1:
        raise ValueError(f"test is the share held out, between 0 and 1, not {test}")
    held = interruptible(len(ratings), _held, ratings, test, by, seed)
    return ratings.partition(~held, held)


def _held(ratings: Ratings, test: float, by: By, seed: int) -> Array:
    count = round(test * len(ratings))
    if by == "time":
        is_held = _periods(ratings, [len(ratings) - count]) == 1
    elif by == "user":
        turns, counts = _turns(ratings, seed)
        is_held = turns < np.minimum(np.rint(test * counts), counts - 1)
    else:
        is_held = _deal(_draws(ratings, seed), [min(count, len(ratings) - 1)]) == 0
    return np.asarray(is_held)


def split_probe(ratings: Ratings, path: PathLike, *, encoding: str = "utf-8") -> Split:
    """The ratings without those of the pairs in a file, such as Netflix's probe.txt; and those."""
    check_ratings(ratings)
    pairs = read_table(path, rating=False, time=False, id_types=ratings.id_types, encoding=encoding)
    users, items = (as_ids(pairs[role], role) for role in ("user", "item"))
    at = ratings.positions(ratings.user_ids.find(users), ratings.item_ids.find(items))
    if absent := np.count_nonzero(at == UNKNOWN):
        message = f"{path}: {absent:,} of its {len(at):,} pairs are not among the ratings"
        if absent == len(at):
            raise ValueError(message)
        warnings.warn(f"{message}, so they are left out", stacklevel=2)
    held = np.zeros(len(ratings), bool)
    held[at[at != UNKNOWN]] = True
    return ratings.partition(~held, held)


class Folds(Sequence[Split]):
    """Training and test ratings for each fold, made when they are asked for.

    "random" tests every rating once. So does "user", which deals each user's evenly, but never
    tests a user's only rating. "time" cuts `folds` + 1 periods, and tests each after the first
    on a model of those before it.
    """

    def __init__(self, ratings: Ratings, folds: int, seed: int = 0, by: By = "random") -> None:
        _check(ratings, by)
        if check_whole(folds, "folds", 2) > len(ratings):
            raise ValueError(f"{len(ratings)} ratings are too few for {folds} folds")
        self._ratings, self._count, self._by = ratings, folds, by
        fold_of = interruptible(len(ratings), _folds, ratings, folds, seed, by)
        self._fold_of = fold_of.astype(np.min_scalar_type(folds))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        fold, fold_of = range(self._count)[index], self._fold_of
        if self._by == "time":
            return self._ratings.partition(fold_of <= fold, fold_of == fold + 1)
        return self._ratings.partition(fold_of != fold, fold_of == fold)


def _folds(ratings: Ratings, folds: int, seed: int, by: By) -> Array:
    if by == "time":
        return _periods(ratings, len(ratings) * np.arange(1, folds + 1) // (folds + 1))
    if by == "user":
        turns, counts = _turns(ratings, seed)
        return np.where(counts > 1, (turns + ratings.to_coo()[0]) % folds, folds)
    return _deal(_draws(ratings, seed), len(ratings) * np.arange(1, folds) // folds)


def _check(ratings: Ratings, by: By) -> None:
    check_ratings(ratings)
    check_choice(by, "by", get_args(By))


def _periods(ratings: Ratings, cuts: ArrayLike) -> Array:
    """The period of each rating, if they are cut after about these many, and between moments."""
    if ratings.times is None:
        raise ValueError("these ratings have no times to split by")
    lasts = np.maximum(np.subtract(cuts, 1), 0)
    periods: Array = np.partition(ratings.times, lasts)[lasts].searchsorted(ratings.times)
    return periods


def _turns(ratings: Ratings, seed: int) -> tuple[Array, Array]:
    """For each rating, its place in a shuffle of its user's, and how many those are."""
    users, counts = ratings.to_coo()[0], ratings.columns.row_counts()
    turns = np.empty(len(ratings), np.int64)
    order = np.lexsort((_draws(ratings, seed), users))
    turns[order] = np.arange(len(ratings)) - indptr_of(counts)[:-1].repeat(counts)
    return turns, counts[users]


def _draws(ratings: Ratings, seed: int) -> Array:
    """A uniform number for each rating, drawn by user and then item, as rating files are sorted."""
    users, items, _ = ratings.to_coo()
    draws = np.empty(len(ratings))
    # RandomState gives the same numbers in every NumPy release, which a Generator does not promise.
    generator = np.random.RandomState(check_seed(seed))
    draws[sort_coo(users, items, np.arange(len(ratings)))[2]] = generator.rand(len(ratings))
    return draws


def _deal(draws: Array, cuts: ArrayLike) -> Array:
    """The part that each draw falls in, if the sorted draws are cut at these places."""
    places = np.asarray(cuts)
    parts: Array = np.partition(draws, places)[places].searchsorted(draws, side="right")
    return parts
