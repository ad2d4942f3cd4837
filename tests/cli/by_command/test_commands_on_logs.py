"""`ptree-cf evaluate`, `fit` and `recommend` on a log with times and repeats."""

import json
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from support.commands import assert_one_line_error

import ptree_cf as cf
from ptree_cf.cli.model_flags import DEFAULT_FOR_LOGS, MODELS
from ptree_cf.data.shop_orders import shop_orders

ORDERS = shop_orders(120, 60).select("user", "item", "time")
LOG = cf.Ratings.from_frame(ORDERS)
WEEK = timedelta(days=7)
BASELINES = ["popular", "trending", "buy-again"]


@pytest.fixture
def run(run):
    """The shared fixture, with `orders.csv` and `again`, a saved `BuyAgain`."""
    ORDERS.write_csv("orders.csv")
    cf.BuyAgain().fit(LOG).save("again")
    return run


def rows_of(run, command):
    status, out, err = run(f"{command} --format json")
    assert status == 0, err
    return json.loads(out)


def scores_of(run, flags, file="orders.csv"):
    rows = rows_of(run, f"evaluate {file} --model item-knn {flags}")
    return {(row["items"], row["model"]): row["ndcg"] for row in rows}


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {"by": "time"}),
        ("--test 28d", {"by": "time", "test": 4 * WEEK}),
        ("--holdout 2w --by time", {"by": "time", "test": 2 * WEEK}),
        ("--test 0.4", {"by": "time", "test": 0.4}),
        ("--by last", {"by": "last"}),
    ],
)
def test_evaluate_scores_new_items_and_all_purchases_apart(run, flags, options):
    train, test = cf.split(LOG, **options)
    models = cf.ItemKNN(), cf.Popular(), cf.Popular(WEEK), cf.BuyAgain(WEEK)
    assert scores_of(run, f"{flags} --half-life 7d") == {
        (kind, name): cf.evaluate(model.fit(train), test, include_seen=kind == "all")["ndcg"]
        for kind in ("new", "all")
        for name, model in zip(["item-knn", *BASELINES], models, strict=True)
    }


def test_the_default_model_has_two_tables_and_its_baselines(run):
    out = run("evaluate orders.csv")[1]
    assert "(time split)" in out
    for table in out.split("New items")[1].split("All purchases"):
        assert {DEFAULT_FOR_LOGS, *BASELINES, "MRR"} <= set(table.split())
    run("fit orders.csv -o model")
    assert type(cf.load("model")) is MODELS[DEFAULT_FOR_LOGS]


def test_each_table_ends_with_a_comparison_with_its_best_baseline(run):
    out, scores = run("evaluate orders.csv --model item-knn")[1], scores_of(run, "")
    for kind, table in zip(("new", "all"), out.split("All purchases"), strict=True):
        rival = max(BASELINES, key=lambda name: scores[kind, name])
        ratio = scores[kind, "item-knn"] / scores[kind, rival]
        assert f"item-knn has {ratio:.2f} times the NDCG of {rival}," in table
    assert "times the NDCG" not in run("evaluate orders.csv --model popular")[1]


def test_the_trend_follows_the_logs_own_pace_and_unit(run):
    seconds = pl.col("time").dt.epoch("s")
    ORDERS.with_columns(seconds).write_csv("epochs.csv")
    ORDERS.with_columns(seconds * 1000).write_csv("slow.csv")
    scores = scores_of(run, "")
    assert scores["new", "trending"] != scores["new", "popular"]
    assert scores_of(run, "", "slow.csv") == pytest.approx(scores)
    flags = "--test 28d --half-life 7d"
    assert scores_of(run, flags, "epochs.csv") == pytest.approx(scores_of(run, flags))


def test_folds_of_a_duration(run):
    table = cf.cross_validate(cf.BuyAgain(), LOG, 2, by="time", test=4 * WEEK, include_seen=True)
    found = scores_of(run, "--test 4w --folds 2")["all", "buy-again"]
    assert found == pytest.approx(table["ndcg"].mean())


def test_only_the_tables_that_mean_something_are_shown(run):
    def kinds(flags):
        return {kind for kind, _ in scores_of(run, flags)}

    assert kinds("--by random") == {"new"}
    ORDERS.with_columns(pl.col("time") + 60 * WEEK).write_csv("next-year.csv")
    assert kinds("--test next-year.csv") == {"all"}
    pl.concat([ORDERS, ORDERS.with_columns(pl.col("item").reverse())]).write_csv("leaky.csv")
    assert kinds("--test leaky.csv") == {"new"}
    assert "only new items are scored" in run("evaluate orders.csv --test leaky.csv")[2]


def test_a_half_life_is_saved_with_the_model(run):
    run("fit orders.csv -o model --model popular --half-life 36h")
    assert cf.load("model").half_life == timedelta(hours=36)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--include-seen 3", {"users": 3, "include_seen": True}),
        ("3 --include-seen only", {"users": 3, "include_seen": "only"}),
        ("--user 3 --include-seen=only", {"users": 3, "include_seen": "only"}),
        (
            "--user 3 --history 'amber mug' --history 'amber mug' --include-seen",
            {"users": 3, "history": ["amber mug"] * 2, "include_seen": True},
        ),
    ],
)
def test_recommend_takes_seen_items_and_fresh_events(run, flags, options):
    expected = cf.load("again").recommend(n=60, **options)
    assert rows_of(run, f"recommend again -n 60 {flags}") == expected.to_dicts()


@pytest.mark.parametrize("command", ["recommend knn --all", "similar knn --all"])
def test_lists_are_written_as_parquet(run, command):
    assert run(f"{command} -o lists.parquet")[:2] == (0, "")
    written = pl.read_parquet("lists.parquet")
    assert json.loads(written.write_json()) == rows_of(run, command)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate orders.csv --test 28", "--test takes a share between 0 and 1, or a duration"),
        ("evaluate orders.csv --test 1m", "'1m' does not exist"),
        ("evaluate orders.csv --test 99w", "leaves nothing to train on"),
        ("evaluate orders.csv --test 28d --by last", "--by last holds out one basket"),
        ("evaluate orders.csv --test 28d --by user", "only with --by 'time'"),
        ("evaluate orders.csv --holdout 0.3 --folds 2", "cannot be used together"),
        ("evaluate orders.csv --half-life 7", "needs a unit, as in 7d"),
        ("evaluate orders.csv --half-life soon", "neither a number nor a duration"),
        ("evaluate orders.csv --no-time --half-life 7d", "--half-life needs times"),
        ("evaluate ratings.csv --by last", "no times"),
        ("recommend again 1 2 --history x", "--history belongs to one user"),
        ("recommend again --all --history x", "give one or more users"),
        ("recommend again 1 -o lists.csv", "must end in .parquet"),
        ("recommend again 1 -o lists.parquet --format csv", "--format is for printed lists"),
    ],
)
def test_a_mistake_gives_one_line(run, command, message):
    assert_one_line_error(run(command), message)
    assert not list(Path().glob("lists*"))


def test_advice_on_the_mix_names_its_own_flag(run):
    status, _, err = run("fit orders.csv --no-time --mix-holdout last -o model")
    assert status == 2
    assert "--mix-holdout last needs times" in err
    for name, part in zip(("train", "test"), cf.split(LOG), strict=True):
        part.events().write_csv(f"{name}.csv")
    command = "evaluate train.csv --test test.csv"
    assert "split by time, or pass --mix-holdout random" in run(command)[2]
    assert "split by time" not in run(f"{command} --mix-holdout random")[2]
