"""``ptree-cf study``, and LocalSVD's throughput. No peer does the work of either."""

import subprocess
import sys
from collections.abc import Iterator

import polars as pl

import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, best_time, require, require_close, rmse
from benchmarks.harness.reference import Reference
from benchmarks.harness.report import Row, duration, rate_of

WORKLOADS = ("ml-100k",)
FORMULAS = {"SlopeOne()": Reference.slope_one, "Baseline()": Reference.baseline}


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (parts := workloads.split_known(workload)) is None:
        return
    train, test = parts
    reference = Reference(train)
    with workloads.scratch_file("study") as out:
        paths = out.with_name("train.csv"), out.with_name("test.csv")
        for part, path in zip(parts, paths, strict=True):
            pl.DataFrame(list(part), ["user", "item", "rating"], orient="col").write_csv(path)
        command = [sys.executable, "-m", "ptree_cf", "study", paths[0], "--test", paths[1]]
        seconds, _ = best_time(settings.repeats, subprocess.check_output, [*command, "--out", out])
        found = dict(pl.read_csv(out / "slope_one.csv").select("model", "rmse").rows())
    for name, formula in FORMULAS.items():
        expected = rmse(formula(reference, test.users, test.items), test.values)
        require_close(found[name], expected, 1e-6, f"the study's RMSE of {name}")
    checked = f"only its RMSEs of {' and '.join(FORMULAS)}"
    yield Row("ptree-cf study", workload, duration(seconds), checked=checked)

    model = cf.LocalSVD(threads=settings.threads).fit(cf.Ratings(*train))
    seconds, predicted = best_time(settings.repeats, model.predict, test.users, test.items)
    is_better = rmse(predicted, test.values) < reference.baseline_rmse(test)
    require(is_better, "LocalSVD is no better than the biases")
    checked = "only that its RMSE beats that of the biases alone"
    yield Row("LocalSVD.predict", workload, rate_of(len(predicted))(seconds), checked=checked)
