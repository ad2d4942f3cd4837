"""Examples for the mix to learn from: signals fitted without some events, which they must find."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree_cf.data.events import Events
from ptree_cf.data.holdout import last_basket_holdout, latest_holdout
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.ratings import Ratings
from ptree_cf.models.recommender.log import Log
from ptree_cf.models.recommender.ranker import Histories, Ranker
from ptree_cf.models.recommender.timelines import Timelines

_RANDOM_SHARE, _LATEST_SHARE = 0.1, 0.08  # of the events, to hold out
_MAX_LATEST_SHARE = 0.6
# A user floods the held-out events with this share of them, if that is so many whole histories.
_FLOOD_SHARE, _FLOOD_FACTOR = 0.05, 5
_MAX_HISTORIES = 10_000  # More than this no longer change the weights.
_MAX_CANDIDATES = 1_000_000  # for all of them together
_MAX_FRESH_EVENTS = 200
_N_RANDOM = 10  # Random candidates teach the mix how to score items that no signal favours.
_MIN_EVENTS = 200  # A smaller log keeps the terms' prior weights.
# A large log is cut down to some of its users, who have about this many events.
_SAMPLE_EVENTS, _SAMPLE_EVENTS_PER_ITEM = 2_000_000, 100


class Examples(NamedTuple):
    """The candidates of some histories, one history after another.

    Attributes:
        histories: The number of each candidate's history.
        is_own: Whether the history has the item already.
        terms: A column for each candidate.
        targets: The summed weight of the candidate's held-out events. A softmax suits such counts,
            whereas a yes or no would level off for the items that are bought most often.
    """

    histories: Array
    is_own: Array
    terms: Array
    targets: Array


class _Targets(NamedTuple):
    """For each history, the slice of the held-out events that it should find."""

    starts: Array
    stops: Array


def examples_of(log: Log, seed: int) -> tuple[list[Examples], list[Examples]]:
    """Return examples of known users' future events, and of what follows fresh events.

    Only the end of the log, when it is held out, gives examples of the second kind.
    """
    random = np.random.RandomState(seed)
    ratings, is_held = _without_floods(log, _sample_users(log.ratings, random), random)
    if len(is_held) < _MIN_EVENTS or is_held.all() or not is_held.any():
        return [], []
    kept, held = ratings.partition(~is_held, is_held)
    if not (part := replace(log, ratings=kept)).can_be_learned():
        return [], []
    ranker = Ranker.learn(part, seed)
    items = part.listed.find(held.items)
    labels = np.where(items == UNKNOWN, UNKNOWN, part.listed.popularity_index[items])
    future = _shuffled(part.timelines_of(held, labels), random)
    users = kept.user_ids.find(held.users)
    of_users = _examples(ranker, future, *_known_users(future, users, random), random)
    if log.traits.holdout != "time":
        return of_users, []
    return of_users, _examples(ranker, future, *_fresh_events(future, users, random), random)


def _sample_users(ratings: Ratings, random: np.random.RandomState) -> Ratings:
    share = max(_SAMPLE_EVENTS, _SAMPLE_EVENTS_PER_ITEM * len(ratings.items)) / ratings.n_events
    if share > 0.5:
        return ratings
    is_sampled = random.rand(len(ratings.users)) < share
    is_sampled[0] = True
    return ratings.select(is_sampled[ratings.to_events().users])


def _without_floods(
    log: Log, ratings: Ratings, random: np.random.RandomState
) -> tuple[Ratings, Array]:
    """Return the ratings without the users who flood them, and a mask of the events to hold out."""
    events = ratings.to_events()
    is_held = _choose_held_out(log, ratings, events, random)
    if (is_flood := _flooding_events(events.users, is_held)) is None:
        return ratings, is_held
    ratings = ratings.select(~is_flood)
    return ratings, _choose_held_out(log, ratings, ratings.to_events(), random)


def _choose_held_out(
    log: Log, ratings: Ratings, events: Events, random: np.random.RandomState
) -> Array:
    if log.traits.holdout == "time":
        return _latest_events(ratings, events.times)
    if log.traits.holdout == "random":
        return random.rand(ratings.n_events) < _RANDOM_SHARE
    # Holding out everyone's last basket would weaken the signals for no gain.
    is_chosen = random.rand(len(ratings.users)) * len(ratings.users) < 2 * _MAX_HISTORIES
    is_held: Array = last_basket_holdout(ratings) & is_chosen[events.users]
    return is_held


def _flooding_events(users: Array, is_held: Array) -> Array | None:
    """Mark the events of users, such as robots, who would teach the mix their own habits."""
    counts = np.bincount(users[is_held], minlength=users.max() + 1)
    usual = len(users) / len(counts)
    floods = counts > max(_FLOOD_SHARE * counts.sum(), _FLOOD_FACTOR * usual)
    return floods[users] if floods.any() else None


def _latest_events(ratings: Ratings, times: Array | None) -> Array:
    """Mark the end of the log. With coarse times, such as months, that takes a larger share."""
    is_held = latest_holdout(ratings, _LATEST_SHARE)
    if is_held.mean() >= _LATEST_SHARE / 2:
        return is_held
    assert times is not None
    with_one_more: Array = times >= times[~is_held].max()
    return with_one_more if with_one_more.mean() <= _MAX_LATEST_SHARE else is_held


def _shuffled(future: Timelines, random: np.random.RandomState) -> Timelines:
    """Shuffle each basket, leave out unknown items, and give every event a weight."""
    known = np.flatnonzero(future.items != UNKNOWN)
    baskets = future.opens_basket().cumsum()[known]
    order = known[np.argsort(baskets + random.rand(len(known)), kind="stable")]
    weights = np.ones(len(order), np.float32) if future.weights is None else future.weights[order]
    return Timelines(known.searchsorted(future.indptr), future.items[order], baskets, weights)


def _known_users(
    future: Timelines, users: Array, random: np.random.RandomState
) -> tuple[Histories, _Targets]:
    """Ask for all of each known user's held-out events."""
    rows = np.flatnonzero((users != UNKNOWN) & (np.diff(future.indptr) > 0))
    rows = random.permutation(rows)[:_MAX_HISTORIES]
    return Histories.of_users(users[rows]), _Targets(future.indptr[rows], future.indptr[rows + 1])


def _fresh_events(
    future: Timelines, users: Array, random: np.random.RandomState
) -> tuple[Histories, _Targets]:
    """Stop after a random held-out event, and ask for the rest of its basket and the next."""
    assert future.weights is not None
    rows, opens = future.users(), future.opens_basket()
    lasts = random.permutation(np.flatnonzero(rows[1:] == rows[:-1]))[:_MAX_HISTORIES]
    rows = rows[lasts]
    basket_starts = np.append(np.flatnonzero(opens), [len(opens)] * 2)
    stops = np.minimum(basket_starts[opens.cumsum()[lasts] + 1], future.indptr[rows + 1])
    starts = np.maximum(future.indptr[rows], lasts + 1 - _MAX_FRESH_EVENTS)
    indptr, events = _ranges(starts, lasts + 1)
    histories = Histories(users[rows], indptr, future.items[events], future.weights[events])
    return histories, _Targets(lasts + 1, stops)


def _examples(
    ranker: Ranker,
    future: Timelines,
    histories: Histories,
    targets: _Targets,
    random: np.random.RandomState,
) -> list[Examples]:
    """Measure the histories' candidates, and keep the histories that have a target among them."""
    assert future.weights is not None
    n_items, ratings = len(ranker.log.listed), ranker.log.ratings
    extras = random.randint(n_items, size=(len(histories.users), _N_RANDOM)).astype(np.int32)
    found, room = [], _MAX_CANDIDATES
    for block in ranker.measure(histories, extras, with_own=ratings.n_events > len(ratings)):
        asked, owners = np.unique(block.histories, return_inverse=True)
        indptr, events = _ranges(targets.starts[asked], targets.stops[asked])
        wanted = np.arange(len(asked)).repeat(np.diff(indptr)) * n_items + future.items[events]
        values = _sums_by_key(wanted, future.weights[events], owners * n_items + block.items)
        kept = (np.bincount(owners, values) > 0)[owners]
        found.append(Examples(owners[kept], block.is_own[kept], block.terms[:, kept], values[kept]))
        if (room := room - kept.sum()) <= 0:
            break
    return found


def _sums_by_key(keys: Array, values: Array, asked: Array) -> Array:
    """Return the sum of the values of each asked key, or 0 if it has none or is negative."""
    distinct, numbers = np.unique(keys, return_inverse=True)
    sums = np.bincount(numbers, values).clip(0).astype(np.float32)
    at = distinct.searchsorted(asked, "right") - 1
    found: Array = np.where(distinct[at] == asked, sums[at], 0)
    return found


def _ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Join the ranges from `starts` to `stops`, and return their offsets and their numbers."""
    indptr = indptr_of(stops - starts)
    return indptr, np.arange(indptr[-1]) + (starts - indptr[:-1]).repeat(stops - starts)
