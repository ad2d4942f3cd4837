"""SVD, against ratings whose true values and noise are known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.generated import generate

import ptree_cf as cf
from ptree_cf.data.user_rows import UserRows
from ptree_cf.factorization._sgd import RatingBlocks
from ptree_cf.factorization.factors import blank_factors
from ptree_cf.factorization.parameters import Parameters

pytestmark = pytest.mark.native


def low_rank(users, items, density, noise, seed=0):
    """Rows of a rank-3 matrix with biases and a variance of about 1, plus noise."""
    rng = np.random.default_rng(seed)
    truth = 0.5 * rng.normal(size=(users, 3)) @ rng.normal(size=(3, items))
    truth += rng.normal(0, 0.35, (users, 1)) + rng.normal(0, 0.35, items)
    u, i = np.nonzero(rng.random(truth.shape) < density)
    return u, i, truth[u, i] + rng.normal(0, noise, len(u))


def rmse(model, rows):
    train, test = cf.split(cf.Ratings(*rows))
    return cf.evaluate(model.fit(train), test)["rmse"]


@pytest.mark.kernels
def test_an_sgd_step_follows_funks_rule(isa):
    """Ratings that density no user and no item can be taken in any order."""
    rng, ones = np.random.default_rng(0), np.ones(50)
    values = rng.integers(-3, 4, 50)
    columns = cf.Ratings(np.arange(50), np.arange(50), values).columns
    blocks = RatingBlocks(UserRows.of(columns, 1), np.arange(50), 50, 0, 0, 1)
    users, items = (Parameters(ones, blank_factors(50, 100)) for _ in range(2))
    for side in users, items:
        side.factors[:, :100], side.biases[:] = rng.normal(0, 0.1, (50, 100)), rng.normal(size=50)
        side.set_step_sizes(0.1, 0.3)
    (p, b_u), (q, b_i) = users.reordered(np.arange(50)), items.reordered(blocks.item_order)
    errors = values - b_u - b_i - (p * q).sum(axis=1)
    found = blocks.train_epoch(users, items, np.arange(blocks.n_groups), True)
    assert found == pytest.approx(np.mean(errors**2), rel=1e-5)
    moved = items.reordered(blocks.item_order)[0]
    np.testing.assert_allclose(users.factors, p + 0.1 * (errors[:, None] * q - 0.3 * p), atol=1e-6)
    np.testing.assert_allclose(moved, q + 0.1 * (errors[:, None] * p - 0.3 * q), atol=1e-6)
    np.testing.assert_allclose(users.biases, b_u + (errors - 3 * b_u) / 8, atol=1e-6)


@pytest.mark.parametrize(("center", "unit"), [(3, 0.6), (5, 1.5), (0, 3), (50, 15), (1e6, 1e3)])
@pytest.mark.parametrize(("shape", "slack"), [((1000, 100, 0.8), 1.08), ((3000, 1000, 0.02), 1.4)])
@pytest.mark.slow_under_sanitizers
def test_defaults_come_close_to_the_noise_on_any_scale(shape, slack, center, unit):
    users, items, values = low_rank(*shape, noise=0.5)
    assert rmse(cf.SVD(), (users, items, (center + unit * values).round(2))) < slack * 0.5 * unit


@pytest.mark.slow_under_sanitizers
def test_defaults_fit_clean_ratings_closely_and_noise_not_at_all():
    assert rmse(cf.SVD(), low_rank(300, 200, 0.5, noise=0.01)) < 0.05
    noise = low_rank(1000, 300, 0.1, noise=100)
    assert rmse(cf.SVD(), noise) < 1.005 * rmse(cf.Baseline(), noise)


@pytest.mark.slow_under_sanitizers
def test_defaults_wait_for_sparse_ratings_to_show_their_factors():
    rows = low_rank(4000, 2500, 0.007, noise=0.3)
    assert rmse(cf.SVD(), rows) < 0.9 * rmse(cf.Baseline(), rows)


def test_a_slow_learning_rate_gets_more_epochs():
    rows = cf.datasets.netflix_like(600, 400)
    assert rmse(cf.SVD(learning_rate=0.005), rows) < 1.02 * rmse(cf.SVD(), rows)


@pytest.mark.slow_under_sanitizers
def test_far_outliers_do_not_make_the_defaults_diverge():
    users, items, values = low_rank(400, 200, 0.3, noise=0.5)
    counts = np.exp(3 * values).round()
    for model in cf.SVD(), cf.LocalSVD():
        predicted = model.fit(cf.Ratings(users, items, counts)).predict(users, items, clip=False)
        assert np.abs(predicted).max() < 10 * counts.max()


@pytest.mark.parametrize("epochs", [1, 20, None])
def test_divergence_is_an_error(epochs):
    model = cf.SVD(epochs=epochs, learning_rate=50)
    with pytest.raises(ValueError, match=r"diverged.*lower learning_rate"):
        model.fit(cf.Ratings(*low_rank(200, 100, 0.5, 0.5)))
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(0, 0)


def test_factors_follow_the_seed_and_not_the_threads():
    ratings = cf.Ratings(*cf.datasets.netflix_like(4000, 2000))
    one, *others, reseeded = (
        cf.SVD(epochs=4, threads=threads, seed=seed).fit(ratings)
        for threads, seed in ((1, 0), (2, 0), (7, 0), (2, 1))
    )
    for other in others:
        assert np.array_equal(one.user_factors, other.user_factors)
        assert np.array_equal(one.item_factors, other.item_factors)
        assert one.learning_curve.equals(other.learning_curve)
    assert not np.array_equal(one.item_factors, reseeded.item_factors)


def test_a_prediction_is_biases_and_a_product():
    ratings = cf.Ratings(*low_rank(60, 40, 0.6, 0.3))
    model = cf.SVD(7).fit(ratings)
    assert (model.user_factors.shape, model.item_factors.shape) == ((60, 7), (40, 7))
    users, items = np.divmod(np.arange(2400), 40)
    mean, by_user, by_item = (model.predict(*ids) for ids in ((-1, -1), (users, -1), (-1, items)))
    products = (model.user_factors @ model.item_factors.T).ravel()
    found = model.predict(users, items, clip=False)
    np.testing.assert_allclose(found, by_user + by_item - mean + products, atol=1e-5)
    unit = model.item_factors / np.linalg.norm(model.item_factors, axis=1, keepdims=True)
    assert model.similar_items(3, 4)["neighbor"].to_list() == list(np.argsort(-unit @ unit[3])[1:5])
    assert model.similarity(3, 8) == pytest.approx(unit[3] @ unit[8], abs=1e-6)


def test_the_learning_curve():
    rows = low_rank(500, 200, 0.4, 0.5)
    model = cf.SVD().fit(cf.Ratings(*rows))
    curve = model.learning_curve
    assert curve["epoch"].to_list() == list(range(1, len(curve) + 1))
    held_out = curve["held_out_rmse"].drop_nulls()
    assert held_out[0] > 0.9
    assert 0.5 < held_out[-1] < 0.6
    fitted = training_rmse(model)
    assert curve["train_rmse"][-1] == pytest.approx(fitted, rel=0.02)
    plain = cf.SVD(epochs=12, regularization=0.05).fit(model.ratings).learning_curve
    assert (len(plain), plain["held_out_rmse"].null_count()) == (12, 12)


def test_regularization_shrinks_the_factors():
    ratings = cf.Ratings(*low_rank(200, 100, 0.5, 0.5))
    models = (cf.SVD(epochs=20, regularization=each).fit(ratings) for each in (0, 0.2, 100))
    sizes = [np.square(model.item_factors).sum() for model in models]
    assert sizes[0] > 1.5 * sizes[1] > 1e3 * sizes[2]


def test_a_folded_in_user_is_predicted_as_well_as_a_trained_one():
    train, test = (part.to_frame() for part in cf.split(cf.Ratings(*generate(users=600)[0])))
    is_new = train["user"] < 150
    known, without = (
        cf.SVD().fit(cf.Ratings.from_frame(f)) for f in (train, train.filter(~is_new))
    )
    errors = []
    for user, item, rating in test.filter(test["user"] < 150).rows():
        history = dict(train.filter(user=user).select("item", "rating").rows())
        folded = without.explain(item=item, history=history)["contribution"].sum()
        errors.append((folded - rating, known.predict(user, item) - rating))
    folded, trained = np.sqrt(np.square(errors).mean(axis=0))
    assert folded < 1.03 * trained
    assert folded < 0.9 * test.filter(test["user"] < 150)["rating"].std()


GENRES = {item: ["Horror" if item % 2 else "Comedy", "Film"] for item in range(60)}


@pytest.fixture(scope="module")
def genre_ratings():
    """Even users like even items. Nobody has rated items 50 to 59."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((300, 50)) < 0.4)
    return cf.Ratings(users, items, np.where((users + items) % 2, 1, 4) + rng.random(len(users)))


def test_features_give_unrated_items_personal_predictions(genre_ratings):
    asked = [0, 0, 1, 1, 0], [50, 51, 50, 51, 99]
    table = cf.SVD(item_features=GENRES).fit(genre_ratings).predict(*asked, details=True)
    assert table["prediction"].to_list() == pytest.approx([4.5, 1.5, 1.5, 4.5, 3], abs=0.6)
    assert set(table["fallback"]) == {"unknown item"}
    blend = cf.Blend([cf.SVD(item_features=GENRES)]).fit(genre_ratings)
    assert blend.predict(*asked).tolist() == table["prediction"].to_list()


ITEMS, TEXT = list(GENRES), ["|".join(tags) for tags in GENRES.values()]
FLAGS = {name: [name in tags for tags in GENRES.values()] for name in ("Comedy", "Film", "Horror")}


@pytest.mark.parametrize(
    "features",
    [
        {item: set(GENRES[item]) for item in reversed(GENRES)},
        {item: dict.fromkeys(tags, 1.0) for item, tags in GENRES.items()},
        {item: dict.fromkeys(tags, 80) for item, tags in GENRES.items()},
        dict(zip(ITEMS, np.array(list(FLAGS.values()), int).T, strict=True)),
        pl.DataFrame({"title": [f"Film {i}" for i in ITEMS], "ml_id": ITEMS, "genres": TEXT}),
        dict(zip(ITEMS, TEXT, strict=True)),
        pd.Series(TEXT, ITEMS),
        pl.DataFrame({"movieId": ITEMS, "title": [f"Film {i}" for i in ITEMS], "genres": TEXT}),
        pl.DataFrame({"title": [f"Film {i}" for i in ITEMS], "id": ITEMS, "genres": TEXT}),
        pl.DataFrame({"item": ITEMS, "tags": list(GENRES.values())}),
        pl.DataFrame([(i, tag) for i in ITEMS for tag in GENRES[i]], ["item", "tag"], orient="row"),
        pl.DataFrame({"item": ITEMS, **FLAGS}),
        pd.DataFrame(FLAGS, ITEMS).astype(int),
        pd.DataFrame({"title": [f"Film {i}" for i in ITEMS], "genres": TEXT}).rename_axis("id"),
    ],
)
def test_features_in_any_form_give_one_model(genre_ratings, features):
    found, expected = (
        cf.SVD(8, 5, item_features=each).fit(genre_ratings) for each in (features, GENRES)
    )
    assert np.array_equal(found.predict(0, ITEMS), expected.predict(0, ITEMS))


def test_a_numeric_feature_on_a_large_scale(genre_ratings):
    years = pl.DataFrame({"item": ITEMS, "year": [None, *(1950 + i % 2 * 50 for i in ITEMS[1:])]})
    liked, disliked = cf.SVD(item_features=years).fit(genre_ratings).predict(0, [50, 51])
    assert liked > disliked + 1.5


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"factors": 0}, ValueError, "factors must be at least 1"),
        ({"factors": 10**9}, ValueError, "at most 4,096"),
        ({"epochs": 0}, ValueError, "epochs"),
        ({"learning_rate": 0}, ValueError, "learning_rate must be above 0"),
        ({"regularization": -1}, ValueError, "regularization"),
        ({"seed": None}, TypeError, "seed"),
        ({"item_features": np.eye(3)}, TypeError, "a mapping from item to tags"),
        ({"item_features": {}}, ValueError, "is empty"),
        ({"item_features": {1: "a", 2: "b"}}, ValueError, "no two items"),
        ({"item_features": {1: [0.3], 2: [0.7, 0.1]}}, ValueError, "columns of a table"),
        ({"item_features": {"1": "a", "2": "a"}}, TypeError, "item ids are int here"),
        ({"item_features": {98: "a", 99: "a"}}, ValueError, "none of the rated items"),
        ({"item_features": pd.DataFrame(FLAGS)}, ValueError, "no item column"),
        ({"item_features": pl.DataFrame({"item": [1, 1], "x": [1, 2]})}, ValueError, "two values"),
    ],
)
def test_bad_options(genre_ratings, options, error, message):
    with pytest.raises(error, match=message):
        cf.SVD(**options).fit(genre_ratings)


def test_the_neighbors_of_one_item_match_the_table_of_all():
    model = cf.SVD(8).fit(cf.Ratings(*cf.datasets.netflix_like(300, 80)))
    for n in 1, 5, 500:
        assert model.similar_items(7, n).equals(model.similar_items(n=n).filter(item=7))


def training_rmse(model):
    users, items, values = model.ratings.to_frame()[:, :3]
    return np.sqrt(np.square(model.predict(users, items) - values.to_numpy()).mean())
