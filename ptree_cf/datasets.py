"""Generated ratings with the shape of real ones, for demos, tests and benchmarks.

Who rated what follows each user's activity and each item's popularity. A rating is a user bias,
an item bias, the match of a few latent tastes and noise, cut into one to five stars. Tastes decide
how an item is rated, not whether: these data test predicted ratings, and say nothing about the
quality of top-N lists.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from numbers import Integral
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptree._util.memory import check_free_memory

__all__ = ["Generated", "long_tail", "netflix_like"]

_Floats = NDArray[np.float64]
_Ints = NDArray[np.int64]

_NETFLIX_USERS = 480_189
_NETFLIX_ITEMS = 17_770
# Ratings a user and ratings an item, by quantile. These are the Netflix Prize's figures, except the
# least counts and the items' .95 and .999, which are chosen so that the two totals agree.
_USER_COUNTS = {0: 1, 0.25: 39, 0.5: 96, 0.75: 259, 0.9: 541, 0.99: 1_390, 1: 17_653}
_ITEM_COUNTS = {
    0: 13,
    0.25: 192,
    0.5: 561,
    0.75: 2_667,
    0.9: 12_300,
    0.95: 33_500,
    0.99: 90_500,
    0.999: 190_000,
    1: 232_944,
}
_STAR_SHARES = (0.05, 0.10, 0.29, 0.33, 0.23)

# Standard deviations of the parts of a rating, before it is cut into stars.
_USER_BIAS, _ITEM_BIAS, _TASTE, _NOISE = 0.4, 0.4, 0.65, 0.55
_TASTES = 4

_BLOCK = 1 << 19  # ratings made at a time, which keeps the temporaries small
_ID_BYTES, _RATING_BYTES = 100, 17
_MAX_IDS = 1 << 30  # so that a user, an item and the stars pack into one int64


class Generated(NamedTuple):
    """Ratings in random order with no pair repeated; ``Ratings(*data)`` takes them.

    Ids count from 0 and say nothing of activity or popularity. Every user has a rating; a rare
    item may have none.
    """

    users: NDArray[np.int32]
    items: NDArray[np.int32]
    values: NDArray[np.int8]


def netflix_like(
    users: int = _NETFLIX_USERS, items: int = _NETFLIX_ITEMS, seed: int = 0
) -> Generated:
    """Generate ratings of 1 to 5 shaped like the Netflix Prize's: about 100 million by default.

    With fewer users it is like a sample of them: 48,019 give about 10 million ratings and 4,802
    about one million. With fewer items each user rates fewer, but a larger share of them, so that
    small data is still dense enough to learn from.
    """
    _check_shape(users, items, seed)
    power = min(1.0, math.log(items) / math.log(_NETFLIX_ITEMS))
    activity = _counts(users, _USER_COUNTS, _NETFLIX_USERS) ** power
    popularity = _counts(items, _ITEM_COUNTS, _NETFLIX_ITEMS) ** power
    return _generate(activity, popularity, seed)


def long_tail(
    users: int = 200_000, items: int = 100_000, ratings: int = 5_000_000, seed: int = 0
) -> Generated:
    """Generate about ``ratings`` ratings of 1 to 5 over a large, thinly rated catalogue.

    Activity is log-normal with σ = 1.1, and popularity is proportional to 1 / (rank + 20).
    """
    _check_shape(users, items, seed)
    _check_integer("ratings", ratings, 1)
    most = int(users) * int(items) // 4
    if not users <= ratings <= most:
        raise ValueError(
            f"ratings must be at least one a user ({users:,}) and at most a quarter of "
            f"users x items ({most:,}), not {ratings:,}"
        )
    activity = np.exp(1.1 * _normal_scores(users))
    popularity = 1 / (np.arange(1.0, items + 1) + 20)
    return _generate(activity * (ratings / activity.sum()), popularity, seed)


def _check_integer(name: str, value: object, least: int, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value:,}")


def _check_shape(users: int, items: int, seed: int) -> None:
    _check_integer("users", users, 1, _MAX_IDS)
    _check_integer("items", items, 1, _MAX_IDS)
    _check_integer("seed", seed, 0)
    check_free_memory(_ID_BYTES * (users + items), f"{users:,} users and {items:,} items")


def _normal_scores(size: int) -> _Floats:
    """Evenly spaced quantiles of the normal distribution: a sample without sampling noise."""
    inverse = NormalDist().inv_cdf
    return np.array([inverse((rank + 0.5) / size) for rank in range(size)])


def _counts(size: int, known: dict[float, int], population: int) -> _Floats:
    """Counts for ``size`` ids, log-normal between the known ones of a whole population."""
    edge = 0.5 / population
    knots = [NormalDist().inv_cdf(min(max(q, edge), 1 - edge)) for q in known]
    counts: _Floats = np.exp(np.interp(_normal_scores(size), knots, np.log(list(known.values()))))
    return counts


def _rates(counts: _Floats, others: _Floats) -> _Floats:
    """Solve count = Σ (1 − exp(−rate · other)) for each count, on a grid.

    Pairs are drawn with replacement and repeats are dropped, so busy users and popular items need
    more draws than they keep.
    """
    sizes, edges = np.histogram(np.log(others), bins=256)
    centres = np.exp((edges[:-1] + edges[1:]) / 2)
    grid = np.geomspace(1e-3 / others.sum(), 3 / others.min(), 256)
    reached = (-np.expm1(-np.outer(grid, centres)) * sizes).sum(axis=1)
    rates: _Floats = np.exp(np.interp(np.log(counts), np.log(reached), np.log(grid)))
    return rates


def _pairs(
    activity: _Floats, popularity: _Floats, rng: np.random.Generator
) -> Iterator[tuple[_Ints, _Ints]]:
    """Yield distinct pairs a block of users at a time, about ``activity[u]`` for user u."""
    users, items = len(activity), len(popularity)
    item_counts = np.minimum(popularity * (activity.sum() / popularity.sum()), 0.9 * users)
    shares = item_counts / item_counts.sum()
    for _ in range(10):
        item_rates = _rates(item_counts, _rates(activity, shares))
        shares = item_rates / item_rates.sum()
    draws = np.maximum(1, np.rint(_rates(activity, shares))).astype(np.int64)

    blocks = min(users, math.ceil(activity.sum() / _BLOCK))
    for block in np.array_split(np.arange(users), blocks):
        keys = np.repeat(np.arange(items), rng.multinomial(draws[block].sum(), shares))
        rng.shuffle(keys)
        keys += np.repeat(block * items, draws[block])
        keys.sort()
        yield np.divmod(keys[np.diff(keys, prepend=-1) > 0], items)


def _generate(activity: _Floats, popularity: _Floats, seed: int) -> Generated:
    check_free_memory(_RATING_BYTES * activity.sum(), f"{activity.sum():,.0f} ratings")
    rng = np.random.default_rng(seed)
    activity, popularity = rng.permutation(activity), rng.permutation(popularity)
    user_bias = rng.normal(0, _USER_BIAS, len(activity))
    item_bias = rng.normal(0, _ITEM_BIAS, len(popularity))
    user_tastes = rng.normal(0, _TASTE, (_TASTES, len(activity)))
    item_tastes = rng.normal(0, _TASTES**-0.5, (_TASTES, len(popularity)))

    blocks = []
    for user, item in _pairs(activity, popularity, rng):
        score = user_bias[user] + item_bias[item] + rng.normal(0, _NOISE, len(user))
        for of_user, of_item in zip(user_tastes, item_tastes, strict=True):
            score += of_user[user] * of_item[item]
        # A block is a random sample of the users, so its own quantiles serve as the cuts.
        cuts = np.quantile(score, np.cumsum(_STAR_SHARES[:-1]))
        stars = 1 + sum(score > cut for cut in cuts)
        blocks.append(user << 33 | item << 3 | stars)

    # Shuffling packed rows in place needs neither a permutation nor second copies of the columns.
    rows = np.concatenate(blocks)
    blocks.clear()
    rng.shuffle(rows)
    values = rows.astype(np.int8) & np.int8(7)
    rows >>= 3
    items = rows.astype(np.int32)
    items &= _MAX_IDS - 1
    rows >>= 30
    return Generated(rows.astype(np.int32), items, values)
