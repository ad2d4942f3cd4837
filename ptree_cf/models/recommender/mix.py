"""Learns the terms' weights, by a softmax over each history's candidates.

New items and the user's own get a row of weights each. The first is fitted on the new items alone.
The second is then fitted on a choice between each own item and "something new". Under a softmax the
two fits agree, so one score serves lists with and without the items that a user has.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.blas import one_blas_thread
from ptree.parallel.threads import run_all
from ptree_cf.models.recommender.holdout import Examples
from ptree_cf.models.recommender.signals.base import Term

_RIDGE = 10.0  # This pulls the weights to their prior, as hard as a few dozen histories would.
_MAX_STEPS = 25
_MIN_GAIN = 3e-4  # A step that promises less than this share of the loss is the last.
_MAX_PIVOTS = 200  # Only rounding errors could make `bounded_step` go round in circles.


class _Choices(NamedTuple):
    """Groups of options. An option's score is its column of `terms`, weighted, plus its offset."""

    starts: Array
    terms: Array
    offsets: Array
    targets: Array

    @classmethod
    def of(cls, groups: Array, terms: Array, offsets: Array, targets: Array) -> Self:
        """Keep the groups that have a target. One with many counts as the root of their number."""
        totals = np.bincount(groups, targets)[groups]
        kept = np.flatnonzero(totals > 0)
        starts = np.flatnonzero(np.diff(groups[kept], prepend=-1))
        targets = (targets[kept] / np.sqrt(totals[kept])).astype(np.float32)
        return cls(starts, terms.take(kept, axis=1), offsets[kept].astype(np.float32), targets)

    def loss(self, weights: Array) -> tuple[float, Array, Array]:
        """Return the negative log-likelihood, its gradient and its Hessian."""
        starts, terms, offsets, targets = self
        scores = weights.astype(np.float32) @ terms + offsets
        sizes = np.diff(starts, append=len(scores))
        logs = scores - _log_sum_exp(scores, starts).repeat(sizes)
        totals = np.add.reduceat(targets, starts)
        expected = terms * (np.exp(logs) * totals.repeat(sizes))
        means = np.add.reduceat(expected, starts, axis=1)
        gradient = means.sum(axis=1, dtype=float) - terms @ targets
        hessian = (expected @ terms.T).astype(float) - (means / totals) @ means.T
        return -float((targets * logs).sum(dtype=float)), gradient, hessian


def prior_weights(terms: list[Term]) -> Array:
    """Return the weights for new items and for own items, before any example is seen."""
    return np.array([[0 if term.only_own else term.prior, term.prior] for term in terms]).T


def fit_weights(
    examples: list[Examples], terms: list[Term], prior: Array, threads: int | None
) -> Array:
    """Return the two rows of weights that best find the examples' targets, near to `prior`."""
    new, own = prior.copy()
    is_used = np.array([not term.only_own for term in terms])
    lowest = np.array([term.least if term.scaling == "squashed" else -np.inf for term in terms])
    with one_blas_thread():
        among_new = run_all(lambda block: _among_new(block, is_used), examples, threads)
        new[is_used] = _minimize(among_new, new[is_used], lowest[is_used], threads)
        del among_new
        own += new - prior[0]
        with_own = [block for block in examples if block.is_own.any()]
        own_or_new = run_all(lambda block: _own_or_new(block, new), with_own, threads)
        own = _minimize(own_or_new, own, lowest, threads)
    return np.array([new, own])


def _among_new(block: Examples, is_used: Array) -> _Choices:
    targets = block.targets[is_new := ~block.is_own]
    terms = block.terms[is_used].compress(is_new, axis=1)
    return _Choices.of(block.histories[is_new], terms, np.zeros_like(targets), targets)


def _own_or_new(block: Examples, new_weights: Array) -> _Choices:
    """Let the first of each history's new items stand for them all, with a score that is fixed."""
    new = np.flatnonzero(~block.is_own)
    starts = np.flatnonzero(np.diff(block.histories[new], prepend=-1))
    scores = (new_weights.astype(np.float32) @ block.terms)[new]
    offsets, targets, is_kept = (
        np.zeros_like(block.targets),
        block.targets.copy(),
        block.is_own.copy(),
    )
    if len(new):
        offsets[new[starts]] = _log_sum_exp(scores, starts)
        targets[new[starts]] = np.add.reduceat(targets[new], starts)
        is_kept[new[starts]] = True
    terms = block.terms.compress(is_kept, axis=1) * block.is_own[is_kept]
    return _Choices.of(block.histories[is_kept], terms, offsets[is_kept], targets[is_kept])


def _log_sum_exp(scores: Array, starts: Array) -> Array:
    largest = np.maximum.reduceat(scores, starts)
    shifted = scores - largest.repeat(np.diff(starts, append=len(scores)))
    sums: Array = largest + np.log(np.add.reduceat(np.exp(shifted), starts))
    return sums


def _minimize(blocks: list[_Choices], prior: Array, lowest: Array, threads: int | None) -> Array:
    """Minimise the loss with a ridge around `prior`, by Newton's method above some bounds."""
    weights = np.maximum(prior, lowest)
    if not (blocks := [block for block in blocks if len(block.targets)]):
        return weights

    def objective(at: Array) -> list[Any]:
        """Return the loss with the ridge, its gradient and its Hessian."""
        parts = run_all(lambda block: block.loss(at), blocks, threads)
        shift = at - prior
        ridge = _RIDGE * shift @ shift / 2, _RIDGE * shift, _RIDGE * np.eye(len(at))
        return list(map(sum, zip(ridge, *parts, strict=True)))

    loss, gradient, hessian = objective(weights)
    for _ in range(_MAX_STEPS):
        curvatures, axes = np.linalg.eigh(hessian)  # Rounding may have taken some below the ridge.
        hessian = axes * np.maximum(curvatures, _RIDGE) @ axes.T
        step = bounded_step(gradient, hessian, lowest - weights)
        while (gain := -gradient @ step) > _MIN_GAIN * loss:
            if (trial := objective(weights + step))[0] < loss:
                break
            step /= 2
        weights = np.maximum(weights + step, lowest)
        if gain <= _MIN_GAIN * loss:
            break
        loss, gradient, hessian = trial
    return weights


def bounded_step(gradient: Array, hessian: Array, least: Array) -> Array:
    """Minimise a convex quadratic above bounds of at most 0, by the active-set method.

    SciPy has this too, but importing it takes longer than many a whole fit.
    """
    step, is_free = np.zeros(len(gradient)), least < 0
    for _ in range(_MAX_PIVOTS):
        move, slopes = np.zeros_like(step), gradient + hessian @ step
        move[is_free] = -np.linalg.solve(hessian[np.ix_(is_free, is_free)], slopes[is_free])
        if len(crossing := np.flatnonzero(step + move < least)):
            shares = (least - step)[crossing] / move[crossing]
            step = np.maximum(step + shares.min() * move, least)
            is_free[crossing[shares.argmin()]] = False
            continue
        step += move
        slopes = np.where(is_free, 0, gradient + hessian @ step)
        if slopes.min() >= 0:
            break
        is_free[slopes.argmin()] = True
    return step
