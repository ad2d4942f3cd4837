"""What the built-in models' `recommend` and `explain` promise beyond the contract suite."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from support.generated import MODELS, RATING_MODELS, generate

import ptree_cf as cf
from ptree_cf.models import registry
from ptree_cf.testing.fixtures import genre_rows, usual_lists

ROWS, _ = generate("half stars", users=120, items=80)
RATINGS = cf.Ratings(*ROWS)
FRAME = RATINGS.to_frame()
COUNTS = FRAME.group_by("item").len().sort(-pl.col("len").cast(int), "item")
POPULAR = COUNTS["item"].to_list()
PERSONAL = [name for name in registry.MODELS if name not in ("popular", "buy-again")]
SOME = RATINGS.users[::7].tolist()
BRANDS = cf.Catalog({"item": RATINGS.items, "brand": RATINGS.items % 12})


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]().fit(RATINGS)


@pytest.fixture(scope="module", params=RATING_MODELS)
def rating_model(request):
    return RATING_MODELS[request.param]().fit(RATINGS)


def history_of(user):
    return dict(FRAME.filter(user=user).select("item", "rating").rows())


def test_lists_are_whole_distinct_unseen_and_ordered(model):
    table = model.recommend(n=20)
    assert table.columns == ["user", "rank", "item", "score", "fallback"]
    assert table.join(FRAME, ["user", "item"]).is_empty()
    assert set(table["item"]) <= set(POPULAR)
    for user, (key, rows) in zip(
        RATINGS.users, table.group_by("user", maintain_order=True), strict=True
    ):
        length = min(20, len(POPULAR) - len(history_of(user)))
        assert (key, rows["rank"].to_list()) == ((user,), list(range(1, length + 1)))
        assert rows["item"].n_unique() == length
        assert rows["score"].is_sorted(descending=True)
        assert rows["score"].is_finite().all()
        assert rows["fallback"].is_not_null().is_sorted()


def test_one_user_many_or_all(model):
    everyone = model.recommend()
    assert model.recommend(SOME[3]).equals(everyone.filter(user=SOME[3]))
    expected = pl.concat([everyone.filter(user=user) for user in (SOME[2], SOME[0])])
    assert model.recommend([SOME[2], SOME[0], SOME[2]]).equals(expected)
    assert model.recommend([]).equals(everyone.clear())
    with ThreadPoolExecutor(8) as pool:
        assert pl.concat(pool.map(model.recommend, RATINGS.users)).equals(everyone)


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("raters", [1, 120])
def test_items_with_one_top_rating_stay_out(make, raters):
    users, items, values = cf.datasets.netflix_like(150, 200)
    extra = np.arange(500) % raters, 1000 + np.arange(500), np.full(500, 5)
    model = make().fit(cf.Ratings(*map(np.append, (users, items, values), extra)))
    assert model.recommend()["item"].max() < 1000


def test_ranking_by_rating_is_the_textbook_order(rating_model):
    for user in SOME[:4]:
        unseen = [item for item in POPULAR if item not in history_of(user)]
        predicted = rating_model.predict(user, unseen, clip=False)
        best = np.argsort(-predicted, kind="stable")[:10]
        table = rating_model.recommend(user, rank_by="rating")
        assert table["item"].to_list() == [unseen[at] for at in best]
        np.testing.assert_allclose(table["score"], predicted[best], atol=1e-12)


@pytest.mark.parametrize("rank_by", ["auto", "rating"])
def test_a_history_gets_much_the_list_of_its_owner(model, rank_by):
    if rank_by == "rating" and not model.predicts_ratings:
        with pytest.raises(ValueError, match="predicts no ratings"):
            model.recommend(0, rank_by="rating")
        return
    shared = []
    for user in SOME:
        history = history_of(user)
        if isinstance(model, cf.ItemWeightModel) and RATINGS.scale[0] in history.values():
            continue  # The lowest rating counts in training, but not in a history.
        new = model.recommend(history=history, n=5, rank_by=rank_by)
        assert new["user"].null_count() == len(new) == 5
        assert not history.keys() & set(new["item"])
        backwards = dict(reversed(history.items())) | {-1: 3}
        assert model.recommend(history=backwards, n=5, rank_by=rank_by).equals(new)
        shared.append(
            len(set(new["item"]) & set(model.recommend(user, 5, rank_by=rank_by)["item"]))
        )
    # Where users are compared, the owner is the new user's nearest neighbour.
    is_inexact = isinstance(model, cf.SVD | cf.BayesianSVD | cf.UserKNN | cf.LocalSVD | cf.Blend)
    assert np.mean(shared) >= (4 if is_inexact else 5)


@pytest.mark.native
def test_contributions_add_up_to_a_prediction(rating_model):
    users, items = [*SOME[:9], -1, SOME[0]], [*POPULAR[::8], -1]
    for user, item in zip(users, items, strict=True):
        for clip in True, False:
            total = rating_model.explain(user, item, clip=clip)["contribution"].sum()
            assert total == pytest.approx(rating_model.predict(user, item, clip=clip), abs=1e-9)


@pytest.mark.parametrize("history", [None, {POPULAR[0]: 4.2, POPULAR[3]: 1, POPULAR[9]: 5.5}])
@pytest.mark.native
def test_contributions_add_up_to_a_recommendation(model, history):
    user = None if history else SOME[1]
    lists = usual_lists(model, user, 5, history=history).filter(pl.col("fallback").is_null())
    assert len(lists) == (3 if history and not model.scores_new_items else 5)
    for item, score in lists.select("item", "score").rows():
        parts = model.explain(user, item, history=history, of="recommendation")
        assert parts["contribution"].sum() == pytest.approx(score, abs=1e-9)


def test_an_item_that_fills_a_list_is_explained_as_such(model):
    model = model.update(cf.Ratings([0], [1], [5]))
    (row,) = model.recommend(3, allow=[1]).rows(named=True)
    parts = model.explain(3, 1, of="recommendation")
    assert parts["contribution"].sum() == row["score"]
    assert (parts["part"][0] == "popular") == (row["fallback"] == "popular")


def test_an_explanation_names_real_neighbors():
    user, item = FRAME["user"].mode().min(), POPULAR[5]
    model = cf.ItemKNN(k=4).fit(RATINGS)
    table = model.explain(user, item)
    assert table["part"].to_list() == ["expected", *["neighbor"] * 4]
    for _, neighbor, rating, similarity, support, _ in table[1:].rows():
        assert rating == history_of(user)[neighbor]
        assert similarity == model.similarity(item, neighbor)
        assert support == RATINGS.co_support(item, neighbor)
    model = cf.UserKNN(k=4).fit(RATINGS)
    for _, neighbor, rating, similarity, support, _ in model.explain(user, item)[1:].rows():
        assert rating == history_of(neighbor)[item]
        assert similarity == model.similarity(user, neighbor)
        assert support == len(history_of(user).keys() & history_of(neighbor))
    table = cf.SlopeOne().fit(RATINGS).explain(user, item, clip=False)
    for _, neighbor, _, deviation, support, _ in table.rows():
        n, x, y, *_ = RATINGS.item(item).pair_sums(RATINGS.item(neighbor))
        assert (support, deviation) == pytest.approx((n, (x - y) / n))


@pytest.mark.parametrize("make", [cf.ItemKNN, cf.SVD, cf.Popular])
def test_memory_does_not_grow_with_users_times_items(make):
    model = make().fit(cf.Ratings(*cf.datasets.long_tail(20_000, 20_000, 100_000)))
    model.recommend(0)
    tracemalloc.start()
    lists = model.recommend()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(lists), peak < 30e6) == (200_000, True)


@pytest.mark.parametrize("make", [cf.ItemKNN, cf.UserKNN, cf.EASE, cf.Popular])
def test_an_event_log_with_text_ids(make):
    baskets = {"ann": "tea milk", "bo": "tea milk jam", "cy": "tea jam milk", "di": "tea"}
    rows = [(name, item) for name, items in baskets.items() for item in items.split()]
    model = make().fit(cf.Ratings(*zip(*rows, strict=True)))
    assert model.recommend("di").select("user", "item").rows() == [("di", "milk"), ("di", "jam")]
    assert model.recommend(history=["tea", "tea", "jam"])["item"].to_list() == ["milk"]
    score = model.recommend("ann")["score"][0]
    assert model.explain("ann", "jam")["contribution"].sum() == pytest.approx(score)


@pytest.mark.parametrize("make", [cf.Baseline, cf.SlopeOne, cf.SVD, cf.LocalSVD, cf.Blend])
def test_a_model_that_needs_ratings_names_one_that_does_not(make):
    with pytest.raises(ValueError, match=r"needs ratings, and this is an event log: use .*ItemKNN"):
        make().fit(cf.Ratings([1], [1]))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n": 0}, ValueError, "n must be at least 1"),
        ({"users": "3"}, TypeError, "user ids are int here"),
        ({"deny": ["7"]}, TypeError, "item ids are int here"),
        ({"rank_by": "score"}, ValueError, "rank_by must be one of"),
        ({"users": [0, 3], "history": {0: 3}}, ValueError, "belongs to one user"),
        ({"include_seen": "yes"}, ValueError, "True, False or .only."),
        ({"history": {0: np.nan}}, ValueError, "NaN"),
        ({"history": {0: "good"}}, TypeError, "must be numbers"),
        ({"history": {0: 45}}, ValueError, "far off the scale"),
        ({"allow": {3: [7, 14]}}, TypeError, "not a mapping"),
        ({"deny": {3: [7, 14]}}, TypeError, "not a mapping"),
        ({"users": {3: [7, 14]}}, TypeError, "not a mapping"),
        ({"history": 7}, TypeError, "history must map"),
    ],
)
def test_bad_calls(options, error, message):
    with pytest.raises(error, match=message):
        cf.Baseline().fit(RATINGS).recommend(**options)


@pytest.mark.parametrize("history", [{0: -1, 7: 50}, {0: 0}])
def test_the_weights_of_a_history_must_be_positive(history):
    model = cf.ItemKNN().fit(cf.Ratings(*ROWS[:2]))
    assert model.recommend(history={0: 0.01, 7: 50}).equals(model.recommend(history=[0, 7]))
    with pytest.raises(ValueError, match="weights, which must be above 0"):
        model.recommend(history=history)


@pytest.mark.parametrize("make", [*RATING_MODELS.values(), cf.EASE], ids=[*RATING_MODELS, "ease"])
def test_the_lowest_rating_is_never_a_like(make):
    """Most ratings are 0. The items 2 and 3 go with 1, and the more popular 8 and 9 do not."""
    fans = [(user, item, 1) for user in range(4) for item in (1, 2, 3)]
    others = [(user, item, 0) for user in range(4, 20) for item in (8, 9)]
    model = make().fit(cf.Ratings(*zip(*fans, *others, strict=True)))
    disliked = model.recommend(history={8: 0}, n=1)
    assert disliked.select("item", "fallback").rows() == [(9, "popular")]


@pytest.mark.parametrize("name", [name for name in PERSONAL if name != "user-knn"])
def test_a_disliked_item_fills_a_list_last(name):
    """User 0 dislikes the two most popular items, and likes none. Only UserKNN can score that."""
    rows = [(user, item, 5) for item in range(12) for user in range(1, 20 - item)]
    model = MODELS[name]().fit(cf.Ratings(*zip(*rows, (0, 0, 1), (0, 1, 1), strict=True)))
    history, expected = {0: 1, 1: 1}, [*range(2, 12), 0, 1]
    for asked in (
        {"users": 0},
        {"history": history},
        {"histories": {"cart": history}},
        {"candidates": {"user": [0] * 12, "item": range(12)}},
    ):
        for n in 3, 12:
            table = model.recommend(n=n, include_seen=True, **asked)
            assert set(table["fallback"]) == {"popular"}
            assert table["item"].to_list() == expected[:n]
    narrow = model.recommend(history=history, allow=[0, 11], include_seen=True)
    assert narrow["item"].to_list() == [11, 0]
    assert model.recommend(0, include_seen="only")["item"].to_list() == [0, 1]


def test_a_disliked_item_is_not_offered_as_related_nor_its_critic_as_an_audience():
    """Item 1 shares the neighbour 2 with item 0, and no user. The other items make up numbers."""
    rows = [(user, item, 5) for user in (1, 2) for item in (0, 2)]
    rows += [(user, item, 5) for user in (3, 4) for item in (1, 2)]
    rows += [(user, item, 5) for user in (5, 6) for item in range(3, 12)]
    model = cf.ItemKNN().fit(cf.Ratings(*zip(*rows, (0, 11, 1), strict=True)))
    options = {"allow": [1, 5], "include_seen": True}
    lists = [model.recommend(history=each, **options) for each in ({0: 5}, {0: 5, 1: 1})]
    assert lists[0]["item", "fallback"].rows() == [(1, "related"), (5, "popular")]
    assert lists[1]["item"].to_list() == [5, 1]
    assert model.audience(11, include_seen=True)["user"].to_list() == [5, 6, 1, 2, 3, 4, 0]


@pytest.mark.parametrize("name", ["recommender", "svd", "bayesian-svd", "als"])
def test_histories_in_several_blocks_get_their_own_lists(name, monkeypatch):
    monkeypatch.setattr("ptree_cf.models.lists.histories._BLOCK_HISTORIES", 3)
    model = MODELS[name]().fit(RATINGS)
    histories = [history_of(SOME[0]), [], POPULAR[:3], [-1], [], [], history_of(SOME[1])]
    for options in {}, {"at_most": (1, BRANDS["brand"])}:
        together = model.recommend(histories=dict(enumerate(histories)), **options)
        alone = pl.concat(model.recommend(history=each, **options) for each in histories)
        assert together.drop("user").equals(alone.drop("user"))


@pytest.mark.parametrize("name", PERSONAL)
def test_every_default_list_is_clearly_better_than_popular(name):
    train, test = cf.split(cf.Ratings.from_frame(genre_rows()))
    found = cf.evaluate(MODELS[name]().fit(train), test, 10)["ndcg"]
    assert found > 1.3 * cf.evaluate(cf.Popular().fit(train), test)["ndcg"]


@pytest.mark.parametrize("make", [cf.ItemKNN, cf.SVD, cf.EASE])
def test_a_batch_of_similar_items_answers_for_the_known_ids(make):
    model = make().fit(RATINGS)
    assert model.similar_items([7, -1, 0]).equals(model.similar_items([7, 0]))
    for unknown in -1, [-1, -2]:
        with pytest.raises(ValueError, match="unknown item -1"):
            model.similar_items(unknown)


@pytest.mark.parametrize("name", PERSONAL)
def test_a_history_of_lowest_ratings_gets_no_lookalikes(name):
    model, (lowest, highest) = MODELS[name]().fit(RATINGS), RATINGS.scale
    hated, loved = (
        model.recommend(history=dict.fromkeys(POPULAR[9:12], r)) for r in (lowest, highest)
    )
    assert (hated["fallback"].null_count(), loved["fallback"].null_count()) == (0, 10)
