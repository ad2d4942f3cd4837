"""``ptree-cf study`` beside five folds of Surprise's ``SVDpp``, and LocalSVD's throughput."""

import subprocess
import sys
from collections.abc import Iterator

import surprise

import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, best_time, require, rmse, timed
from benchmarks.harness.report import Row, compare_times, verdict

WORKLOADS = ("ml-100k",)
MIN_PAIRS_PER_SECOND = 1000


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (path := workloads.find_real(workload)) is None:
        return
    with workloads.scratch_file("study") as out:
        command = [sys.executable, "-m", "ptree_cf", "study", str(path), "--out", str(out)]
        ours, _ = best_time(settings.repeats, subprocess.check_output, command)
        require(
            len(list(out.glob("*.png"))) == len(list(out.glob("*.csv"))) > 0, "a plot is missing"
        )
    dataset = surprise.Dataset.load_from_file(str(path), surprise.Reader("ml-100k"))
    theirs, _ = timed(
        lambda: surprise.model_selection.cross_validate(
            surprise.SVDpp(cache_ratings=True), dataset, cv=5, n_jobs=settings.threads
        )
    )
    yield compare_times("ptree-cf study", workload, ours, "Surprise SVDpp, 5 folds", theirs, 1)

    train, (users, items, actual) = workloads.split_real(path)
    model = cf.LocalSVD(threads=settings.threads).fit(cf.Ratings(*train))
    seconds, predicted = best_time(settings.repeats, model.predict, users, items)
    require(rmse(predicted, actual) < actual.std(), "LocalSVD is no better than the mean")
    rate = len(actual) / seconds
    goal = verdict(f"{MIN_PAIRS_PER_SECOND:,} a second", rate >= MIN_PAIRS_PER_SECOND)
    yield Row("LocalSVD.predict", workload, f"{rate:,.0f} a second", target=goal)
