"""Holding ratings out. Row order plays no part, and nothing of a test part reaches training."""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from ptree.arrays import Array, check_whole, starts_of
from ptree_cf._cells import sort_cells
from ptree_cf._options import check_choice, check_number, check_seed
from ptree_cf.ratings import Ratings, check_ratings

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
    count = round(test * len(ratings))
    if by == "time":
        held = _periods(ratings, [len(ratings) - count]) == 1
    elif by == "user":
        turns, counts = _turns(ratings, seed)
        held = turns < np.minimum(np.rint(test * counts), counts - 1)
    else:
        held = _deal(_draws(ratings, seed), [min(count, len(ratings) - 1)]) == 0
    return ratings._divide(~held, held)


def folds_of(ratings: Ratings, folds: int, seed: int = 0, by: By = "random") -> Iterator[Split]:
    """Training and test ratings for each fold.

    "random" tests every rating once. So does "user", which deals each user's evenly, but never
    tests a user's only rating. "time" cuts `folds` + 1 periods, and tests each after the first
    on a model of those before it.
    """
    _check(ratings, by)
    count = len(ratings)
    if check_whole(folds, "folds", 2) > count:
        raise ValueError(f"{count} ratings are too few for {folds} folds")
    if by == "time":
        periods = _periods(ratings, count * np.arange(1, folds + 1) // (folds + 1))
        return (ratings._divide(periods <= fold, periods == fold + 1) for fold in range(folds))
    if by == "user":
        turns, counts = _turns(ratings, seed)
        fold_of = np.where(counts > 1, (turns + ratings.cells()[0]) % folds, folds)
    else:
        fold_of = _deal(_draws(ratings, seed), count * np.arange(1, folds) // folds)
    return (ratings._divide(fold_of != fold, fold_of == fold) for fold in range(folds))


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
    users, counts = ratings.cells()[0], ratings.columns.row_counts()
    turns = np.empty(len(ratings), np.int64)
    order = np.lexsort((_draws(ratings, seed), users))
    turns[order] = np.arange(len(ratings)) - starts_of(counts)[:-1].repeat(counts)
    return turns, counts[users]


def _draws(ratings: Ratings, seed: int) -> Array:
    """A uniform number for each rating, drawn by user and then item, as rating files are sorted."""
    users, items, _ = ratings.cells()
    draws = np.empty(len(ratings))
    # RandomState gives the same numbers in every NumPy release, which a Generator does not promise.
    generator = np.random.RandomState(check_seed(seed))
    draws[sort_cells(users, items, np.arange(len(ratings)))[2]] = generator.rand(len(ratings))
    return draws


def _deal(draws: Array, cuts: ArrayLike) -> Array:
    """The part that each draw falls in, if the sorted draws are cut at these places."""
    places = np.asarray(cuts)
    parts: Array = np.partition(draws, places)[places].searchsorted(draws, side="right")
    return parts
