"""Item k-NN's fit and predictions, beside Surprise's ``KNNBaseline`` with the same settings.

Each side fits from its own store. Our predictions are the first call of a newly fitted model, so
whatever that call has to build, such as the index by user, is charged to it. Surprise would need
ten minutes and 16 GB for 10M, so there we run alone.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import surprise
from numpy.typing import NDArray

import ptree_cf as cf
from benchmarks.harness import peers, workloads
from benchmarks.harness.measure import (
    Afresh,
    OnOneCpu,
    Settings,
    Side,
    Timed,
    best_times,
    require_close,
)
from benchmarks.harness.reference import Reference
from benchmarks.harness.report import Row, compare_times, duration, rate_of
from ptree_cf.datasets import Generated

WORKLOADS = ("ml-100k", "ml-latest-small", "10M")
CHECKED_PAIRS = 50

Formula = Callable[[Reference, NDArray, NDArray], NDArray]


class Rivals(NamedTuple):
    """Makers of our model and of Surprise's, each with the formula that checks it."""

    ours: Callable[[], cf.Model]
    our_formula: Formula
    theirs: Callable[[], surprise.AlgoBase]
    their_formula: Formula
    tolerance: float

    def check_ours(self, found: NDArray, train: Generated, test: Generated) -> None:
        self._check("our predictions", found, self.our_formula, Reference(train), test)

    def check_theirs(self, found: NDArray, train: Generated, test: Generated) -> None:
        reference = Reference(train, rounds_offsets=False)
        self._check("Surprise's predictions", found, self.their_formula, reference, test)

    def _check(
        self, what: str, found: NDArray, formula: Formula, reference: Reference, test: Generated
    ) -> None:
        rows = reference.rows_to_check(test, CHECKED_PAIRS)
        expected = formula(reference, test.users[rows], test.items[rows])
        require_close(found[rows], expected, self.tolerance, what)


ITEM_KNN = Rivals(
    cf.ItemKNN,
    Reference.item_knn,
    partial(peers.surprise_knn, **peers.OUR_BIASES),
    partial(Reference.item_knn, damping=0),
    tolerance=0.01,  # an offset half-way between two units may round either way
)


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (parts := workloads.split_known(workload)) is not None:
        yield from compare(ITEM_KNN, workload, *parts, settings)


def compare(
    rivals: Rivals, workload: str, train: Generated, test: Generated, settings: Settings
) -> Iterator[Row]:
    name, label = type(rivals.ours()).__name__, workloads.label(workload)
    fit = Afresh(partial(cf.Ratings, *train), lambda ratings: rivals.ours().fit(ratings))
    predict = Afresh(lambda: fit.work(fit.prepare()), lambda model: model.predict(*test[:2]))
    works = f"{name}.fit", f"{name}.predict, {len(test.values):,} pairs"
    shows = duration, rate_of(len(test.values))

    def beside(ours: Side, theirs: Side) -> list[Timed]:
        return best_times(settings.repeats, ours, OnOneCpu(ours), theirs)

    if workload not in workloads.REAL:
        results = best_times(settings.repeats, fit, predict)
        rivals.check_ours(results[1][1], train, test)
        for work, show, (seconds, _) in zip(works, shows, results, strict=True):
            yield Row(work, label, show(seconds))
        return

    trainset = peers.surprise_trainset(*train)
    fits = beside(fit, lambda: rivals.theirs().fit(trainset))
    predictions = beside(predict, partial(peers.surprise_predict, fits[-1][1], *test[:2]))
    for _, found in predictions[:-1]:
        rivals.check_ours(found, train, test)
    rivals.check_theirs(predictions[-1][1], train, test)
    for work, show, results in zip(works, shows, (fits, predictions), strict=True):
        ours, one_thread, theirs = (seconds for seconds, _ in results)
        yield compare_times(work, label, ours, "Surprise", theirs, one_thread=one_thread, show=show)
