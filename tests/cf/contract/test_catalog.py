"""Catalogue rules on more items than any list of neighbours holds, and reading a catalogue."""

import pickle
from collections import Counter
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ptree
import ptree_cf as cf

pytestmark = pytest.mark.native

LOG = cf.Ratings(*cf.datasets.long_tail(600, 1500, 9000)[:2])
RANDOM = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "sku": RANDOM.permutation(np.append(LOG.items[5:], 10**6)),
        "shelf": RANDOM.integers(0, 100, len(LOG.items) - 4),
        "brand": RANDOM.choice(["a", "b", "c"], len(LOG.items) - 4, p=[0.9, 0.09, 0.01]),
    }
)
CATALOG = cf.Catalog(FRAME)
BRANDS = dict(FRAME["sku", "brand"].rows())
USERS = [-1, *LOG.users[::15].tolist()]
ALL = 10**6
SHOP = {"id": [3, 1, 12], "name": ["Red MUG", None, "Mug 3"], "stock": [0, 4, 2]}


@pytest.fixture(scope="module", params=[cf.ItemKNN, cf.Popular])
def model(request):
    return request.param().fit(LOG)


@pytest.fixture(scope="module")
def knn():
    return cf.ItemKNN().fit(LOG)


def capped(rows, cap, n):
    counts, kept = Counter(), []
    for owner, item, *rest in rows:
        if counts[owner] < n and (item not in BRANDS or counts[owner, BRANDS[item]] < cap):
            counts.update([owner, (owner, BRANDS.get(item))])
            kept.append((owner, item, *rest))
    return kept


def scored(table):
    return table.filter(pl.col("fallback").is_null()).drop("rank")


@pytest.mark.parametrize("shelves", [0, 1, 4, 20, 70])
def test_a_filter_keeps_the_scores_and_fills_the_list(model, shelves):
    allowed = FRAME.filter(pl.col("shelf") < shelves)["sku"].to_list()
    whole = model.recommend(USERS, ALL).filter(pl.col("item").is_in(allowed))
    expected = whole.group_by("user", maintain_order=True).head(5)
    found = model.recommend(USERS, 5, allow=CATALOG.where(f"shelf < {shelves}"))
    assert scored(found).equals(scored(expected))
    assert found["user"].equals(expected["user"])
    assert found.join(whole, ["user", "item"], "anti").is_empty()
    assert not found.select("user", "item").is_duplicated().any()


def test_trees_and_ids_mix_and_one_filter_leaves_nothing_behind(model):
    low, is_a, first = CATALOG["shelf"] < 50, CATALOG["brand"] == "a", model.recommend(USERS)
    ids = {"low": FRAME.filter(pl.col("shelf") < 50)["sku"], "a": FRAME.filter(brand="a")["sku"]}
    expected = model.recommend(USERS, allow=ids["low"], deny=ids["a"])
    for allow, deny in (low, is_a), (low, ids["a"]), (ids["low"], is_a), (low & ~is_a, None):
        assert model.recommend(USERS, allow=allow, deny=deny).equals(expected)
        model.recommend(USERS, allow=allow, include_seen="only")
    assert model.recommend(USERS, allow=pickle.loads(pickle.dumps(low)), deny=is_a).equals(expected)
    for everything in CATALOG["shelf"] >= 0, ~CATALOG["brand"].isin([]):
        assert set(model.recommend(-1, ALL, deny=everything)["item"]) == set(LOG.items[:5])
    assert model.recommend(USERS).equals(first)


@pytest.mark.parametrize(("cap", "n"), [(1, 3), (2, 10), (3, 20)])
def test_a_cap_reaches_the_rare_brands(model, cap, n):
    columns = "user", "item", "score", "fallback"
    whole = model.recommend(USERS, ALL).select(columns).rows()
    found = model.recommend(USERS, n, at_most=(cap, CATALOG["brand"]))
    assert found.select(columns).rows() == capped(whole, cap, n)
    alone = model.recommend(USERS[3], n, at_most=(cap, CATALOG["brand"]))
    assert alone.equals(found.filter(user=USERS[3]))


def test_a_cap_is_prepared_once_for_each_column(knn):
    rules = knn._lists().filters.rules
    first = rules(None, None, (2, CATALOG["brand"]))
    assert rules(None, None, (2, CATALOG["brand"])) is first
    assert rules(None, None, (2, CATALOG["sku"])) is not first


def test_similar_items_look_past_the_nearest_that_are_kept(knn):
    asked = LOG.items[LOG.columns.by_popularity[::60]]
    whole = knn.similar_items(asked, ALL)
    expected = whole.join(FRAME.filter(brand="c"), left_on="neighbor", right_on="sku", how="semi")
    found = knn.similar_items(asked, 4, allow=CATALOG["brand"] == "c")
    assert found.equals(expected.group_by("item", maintain_order=True).head(4))
    assert not found.join(knn.similar_items(asked, 100), ["item", "neighbor"], "anti").is_empty()
    assert knn.similar_items(asked, at_most=(2, CATALOG["brand"])).rows() == capped(
        whole.rows(), 2, 10
    )


@pytest.mark.parametrize("kind", [cf.ItemKNN, cf.UserKNN, cf.SparseEASE])
def test_a_narrow_filter_is_filled_with_related_items(kind):
    """Nobody bought a pot with a filter, but tea links them. Cups are more popular."""
    baskets = ["pot tea"] * 3 + ["tea filter"] * 3 + ["cup bag"] * 5 + ["pot", "a b c d e"]
    rows = [(user, item) for user, items in enumerate(baskets) for item in items.split()]
    model = kind().fit(cf.Ratings(*zip(*rows, strict=True)))
    for asked in {"users": 11}, {"users": [11, -1]}, {"history": ["pot"]}:
        table = model.recommend(**asked, allow=["cup", "filter"]).head(2)
        assert table["item", "fallback"].rows() == [("filter", "related"), ("cup", "popular")]


def test_related_items_follow_the_users_own_likes_and_not_a_neighbours():
    rows = [(0, "pot", 5), (0, "x", 1), (1, "pot", 5), (1, "tea", 5), (2, "pot", 5), (2, "tea", 5)]
    rows += [(user, item, 5) for user in (3, 4) for item in ("tea", "filter")]
    rows += [(user, item, 5) for user in (5, 6, 7) for item in ("cup", "bag")]
    rows += [(8, "pot", 1), (8, "a", 1), (8, "b", 1)]
    model = cf.UserKNN().fit(cf.Ratings(*zip(*rows, strict=True)))
    assert model.recommend(0, 1, allow=["cup", "filter"])["item"].to_list() == ["filter"]
    assert model.recommend(8, 1, allow=["cup", "filter"])["item"].to_list() == ["cup"]


@pytest.mark.parametrize("shelves", [1, 20])
def test_a_narrow_filter_keeps_the_sparse_scores_above_0(shelves):
    model, allowed = cf.SparseEASE(20).fit(LOG), FRAME.filter(pl.col("shelf") < shelves)["sku"]
    whole = model.recommend(USERS, ALL).filter(pl.col("item").is_in(allowed.to_list()))
    expected = whole.group_by("user", maintain_order=True).head(5)
    found = model.recommend(USERS, 5, allow=allowed)
    assert scored(found).equals(scored(expected.filter(pl.col("score") > 0)))
    assert found["user"].equals(expected["user"])
    assert found.join(whole, ["user", "item"], "anti").is_empty()


def test_candidates_obey_the_rules(knn):
    items = [10**6, 10**7, *LOG.items[::3].tolist()]
    pairs = pd.DataFrame({"user_id": USERS[1:3] * len(items), "item_id": np.repeat(items, 2)})
    whole = knn.recommend(candidates=pd.concat([pairs, pairs]), n=ALL)
    assert whole["item", "fallback"].tail(2).rows() == [(i, "unknown item") for i in items[:2]]
    found = knn.recommend(candidates=pairs, n=8, at_most=(2, CATALOG["brand"]), deny=[10**7])
    rows = whole.filter(pl.col("item") != 10**7).drop("rank").rows()
    assert found.drop("rank").rows() == capped(rows, 2, 8)
    own = knn.recommend(candidates=pairs, n=ALL, include_seen="only")
    assert own.equals(knn.recommend(USERS[1:3], ALL, allow=items, include_seen="only"))
    assert knn.recommend(candidates=pairs[:0]).equals(whole.clear())


@pytest.mark.parametrize("kind", ["csv", "parquet", "saved", "pandas", "pickle", "text ids"])
def test_a_catalog_from_any_source(kind, tmp_path):
    source, frame = tmp_path / "items", pl.DataFrame(SHOP).with_columns(since=date(2024, 5, 1))
    if kind in ("csv", "parquet"):
        getattr(frame, f"write_{kind}")(source := source.with_suffix(f".{kind}"))
    elif kind == "saved":
        cf.Catalog(frame).save(source)
    elif kind == "pandas":
        source = frame.to_pandas().set_index("id")
    elif kind == "pickle":
        source = pickle.loads(pickle.dumps(cf.Catalog(frame)))
    else:
        source = frame.cast({"id": pl.String})
    catalog = cf.Catalog(source)
    rule = catalog.where("stock > 0 and since < '2024-06'")
    for ids in [3, 12, 5], ["3", "12", "POST"]:
        model = cf.Popular().fit(cf.Ratings([1, 1, 1], ids))
        assert model.recommend(2, allow=rule)["item"].to_list() == [ids[1]]
        assert catalog.titles(ids) == ["Red MUG", "Mug 3", None]


def test_searching():
    catalog = cf.Catalog(SHOP)
    assert catalog.search("MUG")["item"].to_list() == [12, 3]
    assert catalog.search("mug re").rows() == [(3, "Red MUG")]
    assert catalog.search("3")["item"].to_list() == [3, 12]
    assert catalog.search("3", where=catalog["stock"] > 0)["item"].to_list() == [12]
    assert catalog.search("", 2).rows() == [(3, "Red MUG"), (1, None)]
    assert catalog.search("jug").is_empty()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: cf.Catalog({"colour": ["red"], "size": [1]}), ValueError, "no item column"),
        (lambda m: cf.Catalog({"item": [1, 2, 1]}), ValueError, "several rows for the item 1"),
        (lambda m: cf.Catalog({"item": ["a", None]}), ValueError, "row 1 is missing"),
        (lambda m: m.recommend(allow=ptree.Table(FRAME)["shelf"] > 3), TypeError, "a Catalog"),
        (lambda m: m.recommend(allow=CATALOG["shelf"]), TypeError, "compare it"),
        (lambda m: m.recommend(at_most=(2, "brand")), TypeError, "a number and a column"),
        (lambda m: m.recommend(at_most=(0, CATALOG["brand"])), ValueError, "at least 1"),
        (lambda m: m.recommend(deny=cf.Catalog({"id": [-5]})["id"] < 0), ValueError, "none of"),
        (
            lambda m: CATALOG["shelf"].present & cf.Catalog(FRAME.reverse())["shelf"].present,
            ValueError,
            "one Catalog",
        ),
        (lambda m: m.recommend(1, candidates=LOG.to_frame()), ValueError, "already says who"),
        (lambda m: m.recommend(candidates=FRAME), ValueError, "'user' and 'item'"),
        (lambda m: m.recommend(histories=[[1]]), TypeError, "must map a name"),
        (lambda m: m.audience(-1), ValueError, "unknown item -1"),
        (lambda m: m.update(remove_items=[-1]), ValueError, "unknown item -1"),
    ],
)
def test_bad_calls(knn, call, error, message):
    with pytest.raises(error, match=message):
        call(knn)
