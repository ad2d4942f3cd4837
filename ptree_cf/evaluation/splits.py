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
from ptree_cf._validation import check_choice, check_number
from ptree_cf.data.holdout import random_draws, random_holdout, random_parts
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.ratings import Ratings, check_ratings
from ptree_cf.data.raw_ids import as_ids
from ptree_cf.reading.ratings import read_table

By = Literal["random", "user", "time"]
Split = tuple[Ratings, Ratings]


def split(ratings: Ratings, test: float = 0.2, by: By = "random", seed: int = 0) -> Split:
    """Divide ratings into a training part and a test part.

    Args:
        ratings: The ratings.
        test: The share to hold out.
        by: "random" draws from all the ratings. "user" draws that share of each user's ratings,
            and leaves each at least one. "time" holds out the latest, and keeps ratings with the
            same time together.
        seed: The seed of the draw.

    Returns:
        The training ratings and the test ratings.

    Examples:
        >>> ratings = cf.Ratings([1, 1, 2, 2], ["a", "b", "a", "b"], times=[1, 2, 3, 4])
        >>> train, test = cf.split(ratings, test=0.25, by="time")
        >>> test.to_frame().rows()
        [(2, 'b', 4)]
    """
    _check(ratings, by)
    if not 0 < check_number(test, "test") < 1:
        raise ValueError(f"test is the share held out, between 0 and 1, not {test}")
    if by == "random":
        is_held_out = random_holdout(ratings, test, seed)
    elif by == "user":
        is_held_out = interruptible(len(ratings), _share_of_each_user, ratings, test, seed)
    else:
        cut = len(ratings) - round(test * len(ratings))
        is_held_out = interruptible(len(ratings), _periods, ratings, [cut]) == 1
    return ratings.partition(~is_held_out, is_held_out)


def _share_of_each_user(ratings: Ratings, share: float, seed: int) -> Array:
    positions, counts = _shuffle_within_users(ratings, seed)
    is_held_out: Array = positions < np.minimum(np.rint(share * counts), counts - 1)
    return is_held_out


def split_probe(
    ratings: Ratings, path: PathLike, *, encoding: str = "utf-8", sheet: str | None = None
) -> Split:
    """Hold out the pairs that a file lists, such as the Netflix Prize's probe.txt.

    Args:
        ratings: The ratings, among which the pairs are.
        path: A file of users and items. Pairs that are not among the ratings are counted in a
            warning.
        encoding: The file's text encoding.
        sheet: The sheet to read, if an Excel workbook has several.

    Returns:
        The training ratings and the test ratings.

    Examples:
        >>> pl.DataFrame({"user": [2], "item": ["b"]}).write_csv("probe.csv")
        >>> ratings = cf.Ratings([1, 1, 2, 2], ["a", "b", "a", "b"], [5, 3, 4, 1])
        >>> cf.split_probe(ratings, "probe.csv")[1].to_frame().rows()
        [(2, 'b', 1.0)]
    """
    check_ratings(ratings)
    pairs = read_table(
        path, rating=False, time=False, id_types=ratings.id_types, encoding=encoding, sheet=sheet
    )
    users, items = (as_ids(pairs[role], role) for role in ("user", "item"))
    at = ratings.positions(ratings.user_ids.find(users), ratings.item_ids.find(items))
    if absent := np.count_nonzero(at == UNKNOWN):
        message = f"{path}: {absent:,} of its {len(at):,} pairs are not among the ratings"
        if absent == len(at):
            raise ValueError(message)
        warnings.warn(f"{message}, so they are left out", stacklevel=2)
    is_held_out = np.zeros(len(ratings), bool)
    is_held_out[at[at != UNKNOWN]] = True
    return ratings.partition(~is_held_out, is_held_out)


class Folds(Sequence[Split]):
    """The training and test ratings of each fold, which are made when they are asked for.

    "random" tests every rating once. So does "user", which spreads each user's ratings evenly over
    the folds, except that it never tests a user's only rating. "time" cuts `folds` + 1 periods, and
    tests each after the first on a model of those before it.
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
        positions, counts = _shuffle_within_users(ratings, seed)
        return np.where(counts > 1, (positions + ratings.to_coo()[0]) % folds, folds)
    return random_parts(ratings, len(ratings) * np.arange(1, folds) // folds, seed)


def _check(ratings: Ratings, by: By) -> None:
    check_ratings(ratings)
    check_choice(by, "by", get_args(By))


def _periods(ratings: Ratings, cuts: ArrayLike) -> Array:
    """Return each rating's period. A cut after so many ratings moves on past any equal times."""
    if ratings.times is None:
        raise ValueError("these ratings have no times to split by")
    lasts = np.maximum(np.subtract(cuts, 1), 0)
    periods: Array = np.partition(ratings.times, lasts)[lasts].searchsorted(ratings.times)
    return periods


def _shuffle_within_users(ratings: Ratings, seed: int) -> tuple[Array, Array]:
    """For each rating, return its position in a shuffle of its user's ratings, and their count."""
    users, counts = ratings.to_coo()[0], ratings.columns.row_counts()
    positions = np.empty(len(ratings), np.int64)
    order = np.lexsort((random_draws(ratings, seed), users))
    positions[order] = np.arange(len(ratings)) - indptr_of(counts)[:-1].repeat(counts)
    return positions, counts[users]
