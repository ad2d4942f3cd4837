"""The study's comparisons, a table each."""

from itertools import product
from typing import Any, NamedTuple

import polars as pl

import ptree_cf as cf
from ptree._util.validation import check_whole
from ptree.parallel.progress import Progress, without_progress
from ptree_cf.evaluation.metrics import errors
from ptree_cf.evaluation.tuning import fit_together, sharing_a_fit
from ptree_cf.models.base import Model
from ptree_cf.models.slope_one.model import SCHEMES

SIMILARITIES = ("cosine", "pearson", "adjusted_cosine", "svd", "combined", "baseline")
KS = (10, 20, 30, 40, 50)
FACTORS = (10, 20, 50, 100, 200)
PRUNED_USERS, LOCAL_FACTORS = 10, (2, 10, 100)


class Result(NamedTuple):
    title: str
    note: str
    table: pl.DataFrame


class _Bench:
    """Scores models on one split. Those that differ only in their vote share a fit."""

    def __init__(self, train: cf.Ratings, test: cf.Ratings, shared: dict[str, Any]) -> None:
        self._train, self._shared = train, shared
        users, items, self._values = test.to_coo()
        self._pairs = test.users[users], test.items[items]

    def score(self, stage: str, make: Any, settings: list[dict[str, Any]]) -> pl.DataFrame:
        """A row for each setting of the options, with its scores."""
        scores = self._scores(stage, [make(**setting) for setting in settings])
        return pl.DataFrame(settings, infer_schema_length=None).hstack(scores)

    def compare(self, stage: str, models: list[Model]) -> pl.DataFrame:
        names = pl.DataFrame({"model": [repr(model) for model in models]})
        return names.hstack(self._scores(stage, models).select("rmse", "mae"))

    def _scores(self, stage: str, models: list[Model]) -> pl.DataFrame:
        models = [
            model.with_options(**{k: v for k, v in self._shared.items() if k in model.options()})
            for model in models
        ]
        progress = Progress(stage, len(models))
        rows: dict[int, dict[str, float]] = {}
        with without_progress():
            for group in sharing_a_fit(models):
                rows |= {at: self._score(m) for at, m in fit_together(models, group, self._train)}
                progress.advance(len(group))
        return pl.DataFrame([rows[at] for at in range(len(models))])

    def _score(self, model: Model) -> dict[str, float]:
        table = model.predict(*self._pairs, details=True)
        scores = errors(table["prediction"].to_numpy(), self._values)
        if isinstance(model, cf.ItemKNN):
            scores["enlarged"] = float((table["neighbors"].to_numpy() > model.k).mean())
        if isinstance(model, cf.SVD):
            scores["epochs"] = len(model.learning_curve)
        return scores


def run(
    train: cf.Ratings,
    test: cf.Ratings,
    *,
    sample: int = 10_000,
    seed: int = 0,
    memory: float | None = None,
    threads: int | None = None,
) -> dict[str, Result]:
    """The tables by name. Models that compare users are scored on a `sample` of `test`."""
    shared = {"seed": seed, "memory": memory, "threads": threads}
    some = test
    if check_whole(sample, "sample", 1) < len(test):
        some = cf.split(test, sample / len(test), seed=seed)[1]
    whole, sampled = _Bench(train, test, shared), _Bench(train, some, shared)
    on_sample = f"On {len(some):,} of the {len(test):,} test ratings."

    slope_ones: list[Model] = [cf.SlopeOne(scheme) for scheme in SCHEMES]
    svds = whole.score("SVD", cf.SVD, [{"factors": factors} for factors in FACTORS])
    pruned = [cf.LocalSVD(users=PRUNED_USERS, factors=factors) for factors in LOCAL_FACTORS]
    votes = [cf.ItemKNN(), cf.UserKNN(), cf.SVD(), cf.Blend()]
    return _neighborhood_results(_knn_runs(whole)) | {
        "slope_one": Result(
            "Slope One",
            "`SlopeOne()` is the weighted scheme.",
            whole.compare("Slope One", [*slope_ones, cf.Baseline()]),
        ),
        "svd": Result("SVD by number of factors", "Each chose its own number of epochs.", svds),
        "local_svd": Result(
            f"A factorisation for each prediction, pruned to {PRUNED_USERS} users",
            f"Beside it are the default support and the global SVD. {on_sample}",
            sampled.compare("local SVD", [*pruned, cf.LocalSVD(), cf.SVD(), cf.Baseline()]),
        ),
        "votes": Result(
            "The item vote, the user vote, SVD and their blend",
            f"With default options. {on_sample}",
            sampled.compare("votes", [*votes, cf.Baseline()]),
        ),
    }


def _knn_runs(bench: _Bench) -> pl.DataFrame:
    variants = [
        *product((None, "log", "agreement"), (None, "item"), [True]),
        (None, None, False),
    ]
    settings = [
        {"similarity": name, "correction": correction, "effects": effects, "closed": closed, "k": k}
        for name, (correction, effects, closed), k in product(SIMILARITIES, variants, KS)
    ]
    runs = bench.score("k-NN", lambda **setting: cf.ItemKNN(damping=0, **setting), settings)
    return runs.with_columns(pl.col("correction", "effects").fill_null("none"))


def _neighborhood_results(runs: pl.DataFrame) -> dict[str, Result]:
    def best(**variants: tuple[str, str]) -> pl.DataFrame:
        """For each similarity and each correction and effects, the least RMSE and its K."""
        table = pl.DataFrame({"similarity": SIMILARITIES})
        for name, (correction, effects) in variants.items():
            chosen = runs.filter(correction=correction, effects=effects, closed=True)
            least = chosen.sort("rmse", "k").unique("similarity", keep="first")
            found = least.select("similarity", **{name: "rmse", f"{name}_k": "k"})
            table = table.join(found, "similarity", maintain_order="left")
        return table

    plain = runs.filter(correction="none", effects="none")
    closed, unclosed = plain.filter(closed=True), plain.filter(closed=False)
    closure = closed.select("similarity", "k", "enlarged", closed="rmse", open=unclosed["rmse"])
    at_best = "RMSE at the K that did best on the test ratings, which stands beside it."
    return {
        "neighbors": Result(
            "RMSE by similarity and number of neighbours",
            "The plain weighted average over closed neighbourhoods: no correction, no effects.",
            closed.pivot("similarity", index="k", values="rmse"),
        ),
        "correction": Result(
            "With and without the log correction",
            at_best,
            best(plain=("none", "none"), log=("log", "none")),
        ),
        "effects": Result(
            "With and without item effects",
            f"{at_best} `both` has the log correction too.",
            best(plain=("none", "none"), effects=("none", "item"), both=("log", "item")),
        ),
        "closure": Result(
            "Closed against open neighbourhoods",
            "`enlarged` is the share of test ratings whose neighbourhood gains from ties. "
            "No correction, no effects.",
            closure.filter(pl.col("k").is_in(KS[::2])),
        ),
        "agreement": Result(
            "The log correction against the agreement correction",
            f"With item effects. {at_best}",
            best(log=("log", "item"), agreement=("agreement", "item")),
        ),
    }
