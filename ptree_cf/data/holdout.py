"""Drawing ratings at random, in a way that row order and the NumPy release cannot change."""

import numpy as np
from numpy.typing import ArrayLike

from ptree._util.arrays import Array
from ptree.parallel.threads import interruptible
from ptree_cf._validation import check_seed
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.sorting import sort_coo


def random_holdout(ratings: Ratings, share: float, seed: int) -> Array:
    """Return a mask, in the order of `to_coo`, of a random share of the ratings but never all."""
    count = min(round(share * len(ratings)), len(ratings) - 1)
    is_held_out: Array = interruptible(len(ratings), random_parts, ratings, [count], seed) == 0
    return is_held_out


def random_parts(ratings: Ratings, cuts: ArrayLike, seed: int) -> Array:
    """Shuffle the ratings, cut them at these positions, and return the part that each is in."""
    draws, positions = random_draws(ratings, seed), np.asarray(cuts)
    parts: Array = np.partition(draws, positions)[positions].searchsorted(draws, side="right")
    return parts


def random_draws(ratings: Ratings, seed: int) -> Array:
    """Return a uniform number for each rating, drawn by user and then item, as files are sorted."""
    users, items, _ = ratings.to_coo()
    _, _, order = sort_coo(users, items, np.arange(len(ratings)))
    draws = np.empty(len(ratings))
    # RandomState gives the same numbers in every NumPy release, which a Generator does not promise.
    draws[order] = np.random.RandomState(check_seed(seed)).rand(len(ratings))
    return draws
