"""What a model of a user's own gets from the base classes."""

import gc
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from support.generated import MODELS, generate
from support.own_models import BoughtTogether, FittedMeans, Means, TruncatedSVD

import ptree_cf as cf
from ptree_cf.models import registry

ROWS, _ = generate()
RATINGS = cf.Ratings(*ROWS)
USER, ITEM = RATINGS.users.item(0), RATINGS.items.item(0)


@pytest.mark.parametrize("model", [Means(), cf.Blend([cf.Baseline(), Means()])], ids=repr)
def test_a_model_without_fold_in_refuses_a_history(model):
    model = model.with_options().fit(RATINGS)
    with pytest.raises(NotImplementedError, match="FittedMeans does not define fold_in"):
        model.recommend(history={ITEM: 5})
    with pytest.raises(NotImplementedError, match="does not define fold_in"):
        model.explain(item=ITEM, history={ITEM: 5})


def test_a_factor_model_without_fold_in_refuses_a_history():
    class Plain(TruncatedSVD):
        fold_in_user = cf.FactorModel.fold_in_user

    with pytest.raises(NotImplementedError, match="Plain does not define fold_in_user"):
        Plain().fit(RATINGS).recommend(history={ITEM: 5})


def test_unknown_ids_never_reach_estimate():
    """As an index, -1 would silently give the last user's or item's value."""
    model, baseline = Means().fit(RATINGS), cf.Baseline().fit(RATINGS)
    expected = [baseline.predict(-1, ITEM), ROWS[2].mean(), model.predict(USER, ITEM)]
    assert model.predict([-1, USER, USER], [ITEM, -1, ITEM]) == pytest.approx(expected)
    assert model.explain(USER, -1)["contribution"].sum() == pytest.approx(expected[1])


def test_lists_and_scores_equal_numpy():
    model = Means().fit(RATINGS)
    users, items, _ = RATINGS.to_coo()
    scores = model.fitted.user_offsets[0] + model.fitted.item_means
    scores[items[users == 0]] = -np.inf
    best = RATINGS.items[np.argsort(-scores)]
    listed = model.recommend(USER, 3, deny=best[:1], rank_by="rating")
    assert listed["item"].to_list() == best[1:4].tolist()


def test_evaluation_and_tuning():
    ratings = cf.Ratings(*cf.datasets.netflix_like(300, 60))
    table = cf.tune(Means(), ratings, {"prior": [1e6, 2]}, folds=2)
    assert table["prior"].to_list() == [2, 1e6]
    assert table["rmse"][0] == pytest.approx(cf.cross_validate(Means(), ratings, 2)["rmse"].mean())


def test_a_factor_model_scores_its_own_factors():
    model = TruncatedSVD().fit(RATINGS)
    _, items, values = RATINGS.to_coo()
    biases = np.bincount(items, values - values.mean()) / (2 + np.bincount(items))
    expected = values.mean() + biases + model.item_factors @ model.user_factors[0]
    assert model.predict(USER, RATINGS.items, clip=False) == pytest.approx(expected, abs=1e-5)
    assert model.item_factors.shape == (len(RATINGS.items), 3)


def test_an_item_weight_model_adds_up_its_weights():
    model = BoughtTogether().fit(RATINGS)
    own = RATINGS.to_frame().filter(user=USER)["item"]
    table = model.recommend(USER, 5)
    expected = [sum(RATINGS.co_support(i, j) for i in own) for j in table["item"]]
    assert table["score"].to_list() == expected
    items = RATINGS.items.searchsorted(table["item"])
    assert model.fitted.score_pairs(np.zeros_like(items), items).tolist() == expected


def test_an_estimate_of_the_wrong_shape_is_refused():
    class Scalar(FittedMeans):
        def estimate(self, queries):
            return 3.0

    model = type("Broken", (Means,), {"fitted_class": Scalar})().fit(RATINGS)
    with pytest.raises(ValueError, match=r"given 2 pairs, and returned the shape \(\)"):
        model.predict([USER, USER], ITEM)


def test_saving_needs_a_registered_class_and_a_state(tmp_path):
    model, path = TruncatedSVD().fit(RATINGS), tmp_path / "model"
    with pytest.raises(TypeError, match="cannot hold your class TruncatedSVD: call register_model"):
        model.save(path)
    cf.register_model("truncated", TruncatedSVD)
    cf.register_model("means", Means)
    with pytest.raises(TypeError, match="cannot hold FittedMeans: define state"):
        Means().fit(RATINGS).save(path)
    assert not path.exists()
    model.save(path)
    assert cf.load(path).recommend().equals(model.recommend())
    del registry.MODELS["truncated"]
    with pytest.raises(ValueError, match=r"unknown class 'TruncatedSVD'.*register_model"):
        cf.load(path)


def test_a_name_is_registered_once():
    cf.register_model("means", Means)
    cf.register_model("means", type("Means", (Means,), {"__module__": Means.__module__}))
    with pytest.raises(ValueError, match="SVD is already registered as 'svd'"):
        cf.register_model("svd", TruncatedSVD)
    with pytest.raises(ValueError, match="EASE is already registered as 'ease'"):
        cf.register_model("mine", type("EASE", (Means,), {}))
    with pytest.raises(TypeError, match="subclass of Model"):
        cf.register_model("mine", Means())


def test_the_commands_get_a_registered_model_and_its_flags(tmp_path):
    RATINGS.to_frame().write_csv(tmp_path / "ratings.csv")
    folders = [str(Path(cf.__file__).parents[1]), str(Path(__file__).parents[2])]
    code = f"""
import sys
sys.path[:0] = {folders}
import ptree_cf as cf
from support.own_models import Means
cf.register_model("means", Means)
from ptree_cf.cli import main
sys.exit(main(["evaluate", "ratings.csv", "--model", "means", "--prior", "7", "--format", "json"]))
"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    train, test = cf.split(RATINGS)
    assert repr(cf.evaluate(Means(7).fit(train), test)["rmse"]) in printed


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_a_dropped_model_is_freed_at_once(make):
    """A reference cycle would keep gigabytes of tables until the collector happened to run."""
    model = make().fit(RATINGS).update(cf.Ratings([USER], [ITEM], [3]))
    model.recommend(history=[ITEM]), model.recommend(USER)
    fitted = weakref.ref(model.fitted)
    gc.disable()
    try:
        del model
        assert fitted() is None
    finally:
        gc.enable()


def fitted_with(**hooks):
    return {"fitted_class": type("Broken", (FittedMeans,), hooks)}


def zeros(ratings, width):
    return np.zeros((len(ratings.users), width)), np.zeros((len(ratings.items), width))


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (Means, {"train": lambda *_: None}, "must return a Fitted, not None"),
        (Means, {"__init__": lambda self, size=1: None}, "there is no self.size"),
        (Means, fitted_with(estimate=lambda _, q: q.users * np.nan), "returned NaN"),
        (Means, fitted_with(top_n=lambda _, r, users: r.select(None, users)), "scorer"),
        (TruncatedSVD, {"learn_factors": lambda _, r, f: zeros(r, 3)}, "what pack_factors makes"),
        (
            TruncatedSVD,
            {"learn_factors": lambda m, r, f: m.pack_factors(r, *zeros(r, 8))},
            "shapes",
        ),
        (TruncatedSVD, {"fold_in_user": lambda *_: ([1, 2], 0)}, "must return 3 factors"),
        (BoughtTogether, {"learn_weights": lambda *_: np.ones((2, 2))}, "each pair of items"),
    ],
)
def test_a_mistake_in_a_hook_is_named(base, members, message):
    def use(model):
        model.recommend(USER, rank_by="rating" if model.predicts_ratings else "auto")
        model.recommend(history=[ITEM])

    with pytest.raises((TypeError, ValueError), match=message):
        use(type("Broken", (base,), members)().fit(RATINGS))


def test_a_state_that_cannot_be_restored_is_not_saved(tmp_path):
    broken = type("Broken", (Means,), fitted_with(state=lambda _: {}))
    with pytest.raises(TypeError, match="must define restore"):
        broken().fit(RATINGS).save(tmp_path / "model")
