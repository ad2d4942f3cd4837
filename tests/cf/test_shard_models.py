"""Models and lists from shards are those of one process, and what needs the ratings is refused."""

import json
import pickle
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.generated import generate
from support.servers import client_of, listed
from support.shards import as_parquet, read_lists
from support.stored import STORED

import ptree_cf as cf
from ptree.pairwise.sharded import covering_subsets
from ptree.storage import container
from ptree_cf.cli import main

pytestmark = [pytest.mark.native, pytest.mark.usefixtures("unflushed")]


def frame_of(rows):
    return pl.DataFrame(dict(zip(("user", "item", "rating"), rows, strict=True)))


def shop_log():
    """Text ids, repeats, times, weights, and a tail of items that most shards lack."""
    random, count = np.random.default_rng(0), 1500
    columns = {
        "user": [f"u{each}" for each in random.integers(0, 200, count)],
        "item": [f"i{each}" for each in (120 * random.random(count) ** 3).astype(int)],
        "time": random.integers(0, 1000, count),
        "weight": random.integers(1, 4, count),
    }
    return pl.DataFrame(columns)


DATA = {
    "stars": lambda: frame_of(generate("half stars")[0]),
    # The median is then below the middle of the scale, and so decides what is a like.
    "mostly low": lambda: frame_of(generate()[0]).with_columns(pl.col("rating") ** 4),
    "thumbs": lambda: frame_of(generate("likes")[0]),
    "log": shop_log,
}
MODELS = {"item-knn": cf.ItemKNN(list_k=25), "sparse-ease": cf.SparseEASE(k=20)}


class Case(NamedTuple):
    sharded: cf.ShardedRatings
    model: cf.Model  # fitted from the shards
    local: cf.Model

    def assert_same(self, found, expected):
        is_exact = isinstance(self.model, cf.ItemKNN)
        assert_frame_equal(found, expected, check_exact=is_exact, rel_tol=1e-4, abs_tol=1e-6)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    made = {}
    for data, make in DATA.items():
        folder, frame = tmp_path_factory.mktemp("shards"), make()
        options = {"weight": "weight"} if data == "log" else {}
        ratings = cf.Ratings.from_frame(frame, **options)
        source = as_parquet(folder / "in", frame)
        sharded = cf.shard_ratings(source, folder / "out", shards=3, **options)
        for name, model in MODELS.items():
            made[data, name] = Case(sharded, sharded.fit(model), model.with_options().fit(ratings))
    return made


@pytest.fixture(params=[(data, name) for data in DATA for name in MODELS], ids=", ".join)
def case(request, cases):
    return cases[request.param]


@pytest.fixture(params=MODELS)
def rated(request, cases):
    return cases["stars", request.param]


def filters_for(items):
    catalog = cf.Catalog({"item": items, "kind": np.arange(len(items)) % 7})
    return [
        {},
        {"allow": catalog["kind"] == 3},
        {"deny": items[:9], "at_most": (1, catalog["kind"]), "include_seen": True},
        {"include_seen": "only"},
    ]


def test_histories_get_the_local_answers_after_saving_too(case, tmp_path):
    case.model.save(tmp_path / "model")
    items, (lowest, highest) = case.sharded.items.tolist(), case.local.ratings.scale
    histories = {"none": [], "one": items[:1], "many": items[::5]}
    histories["rated"] = {items[1]: lowest, items[2]: highest, items[3]: (lowest + highest) / 2}
    for model in cf.load(tmp_path / "model"), pickle.loads(pickle.dumps(case.model)):
        for options in filters_for(items):
            asked = {"histories": histories, **options}
            case.assert_same(model.recommend(**asked), case.local.recommend(**asked))
        for history in histories.values():
            case.assert_same(*(each.recommend(history=history) for each in (model, case.local)))
        case.assert_same(model.similar_items(n=25), case.local.similar_items(n=25))
        case.assert_same(*(each.similar_items(deny=items[:5]) for each in (model, case.local)))


def test_scores_and_explanations(case):
    items = case.sharded.items.tolist()
    scores = (each.score(None, items, history=items[::3]) for each in (case.model, case.local))
    np.testing.assert_allclose(*scores, atol=1e-6)
    best = case.local.recommend(history=items[::3])["item"][0]
    expected = case.local.explain(item=best, history=items[::3], of="recommendation")
    found = case.model.explain(item=best, history=items[::3])
    assert len(found)
    case.assert_same(found, expected.filter(pl.col("contribution") != 0))


def test_every_users_list(case, tmp_path):
    for at, options in enumerate(filters_for(case.sharded.items.tolist())):
        case.sharded.write_recommendations(case.model, tmp_path / str(at), 4, **options)
        case.assert_same(read_lists(tmp_path / str(at)), case.local.recommend(n=4, **options))


def test_little_memory_changes_no_bit(cases, tmp_path, monkeypatch):
    monkeypatch.setattr("ptree.parallel.dask._MOST_TASK_BYTES", 40_000)
    for name, unfitted in MODELS.items():
        sharded, model, local = cases["log", name]
        assert sharded.fit(unfitted).similar_items(n=25).equals(model.similar_items(n=25))
        sharded.write_recommendations(local, tmp_path / name)
        assert len(list((tmp_path / name).iterdir())) > len(sharded.paths)
        assert read_lists(tmp_path / name).equals(local.recommend())


def test_blocks_that_are_summed_a_shard_at_a_time(cases, monkeypatch):
    monkeypatch.setattr("ptree_cf.similarity.ridge.in_parts._BATCH_RATINGS", 1)
    case = cases["log", "sparse-ease"]
    case.assert_same(case.sharded.fit(case.model).similar_items(), case.local.similar_items())


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("n_pairs", [0, 3])
def test_items_that_share_no_user(name, n_pairs, tmp_path, monkeypatch):
    monkeypatch.setattr("ptree.parallel.dask._MOST_TASK_BYTES", 1000)  # A task gets only loners.
    rows = [*range(20), *range(n_pairs)], [*range(20), *range(1, n_pairs + 1)]
    sharded = cf.shard_ratings(as_parquet(tmp_path / "in", rows), tmp_path / "out", shards=2)
    case = Case(
        sharded, sharded.fit(MODELS[name]), MODELS[name].with_options().fit(cf.Ratings(*rows))
    )
    case.assert_same(*(each.recommend(history=[1, 19]) for each in (case.model, case.local)))


def test_lists_for_later_shards_with_new_users_and_items(cases, tmp_path):
    model = cases["log", "item-knn"].model
    later = {"ann": ["i0", "new"], "bob": ["new"], "cy": ["i3", "i7"]}
    rows = zip(*((user, item) for user in later for item in later[user]), strict=True)
    sharded = cf.shard_ratings(as_parquet(tmp_path / "in", rows), tmp_path / "out", shards=50)
    sharded.write_recommendations(model, tmp_path / "lists")
    assert read_lists(tmp_path / "lists").equals(model.recommend(histories=later))
    with pytest.raises(ValueError, match="ratings of int users and int items, but the shards"):
        sharded.write_recommendations(cases["stars", "item-knn"].model, tmp_path / "other")
    with pytest.raises(TypeError, match="Popular cannot make lists from shards"):
        sharded.write_recommendations(
            cf.Popular().fit(cf.Ratings(["a"], ["b"])), tmp_path / "other"
        )
    assert not (tmp_path / "other").exists()


NEEDS_RATINGS = {
    "a user": lambda model: model.recommend(3),
    "an unknown user": lambda model: model.recommend([-1, -2]),
    "everyone": lambda model: model.recommend(),
    "a user's history": lambda model: model.recommend(3, history=[7]),
    "candidates": lambda model: model.recommend(candidates={"user": [3], "item": [7]}),
    "score": lambda model: model.score(3, 7),
    "explain": lambda model: model.explain(3, 7),
    "audience": lambda model: model.audience(7),
    "update": lambda model: model.update(remove_items=[7]),
    "the ratings": lambda model: model.ratings.to_frame(),
    "evaluate": lambda model: cf.evaluate(model, cf.Ratings([3], [7], [4])),
}


@pytest.mark.parametrize("call", NEEDS_RATINGS.values(), ids=NEEDS_RATINGS)
def test_what_needs_the_ratings_is_refused(rated, call):
    with pytest.raises(ValueError, match="fitted from shards"):
        call(rated.model)


def test_what_item_knn_cannot_know_is_refused(cases):
    sharded, model, local = cases["stars", "item-knn"]
    busiest = local.similar_items(n=26).group_by("item").len().filter(len=26)["item"].min()
    furthest = local.similar_items(busiest, 26)["neighbor"][-1]
    for call in (
        lambda: model.predict(3, 7),
        lambda: model.recommend(history=[7], rank_by="rating"),
        lambda: model.explain(item=14, history=[7], of="prediction"),
        lambda: model.similarity(7, 14),
        lambda: model.similar_items(busiest, 26),
        lambda: model.similar_items(busiest, allow=[furthest]),
    ):
        with pytest.raises(ValueError, match="fitted from shards"):
            call()
    with pytest.raises(TypeError, match="only ItemKNN and SparseEASE"):
        sharded.fit(cf.UserKNN())
    with pytest.raises(ValueError, match="needs all the ratings"):
        sharded.fit(cf.ItemKNN(similarity="svd"))
    with pytest.raises(ValueError, match="changes only predicted ratings"):
        cases["log", "item-knn"].sharded.fit(cf.ItemKNN(k=3))


def test_serving(rated, tmp_path):
    rated.model.save(tmp_path / "model")
    client = client_of(tmp_path / "model")
    served = client.post("/recommend", json={"history": [7, 14]})
    assert served.json() == listed(rated.model.recommend(history=[7, 14]))
    assert client.get("/similar", params={"item": 7}).status_code == 200
    info = client.get("/info").json()
    assert (info["users"], info["predicts"]) == (len(rated.local.ratings.users), False)
    for response in (
        client.get("/recommend", params={"user": 3}),
        client.post("/recommend", json={"user": 3, "history": [7]}),
        client.get("/score", params={"user": 3, "item": 7}),
        client.get("/user", params={"user": 3}),
    ):
        assert response.status_code == 400
        assert "knows no user by id: POST /recommend" in response.text


def test_the_commands(cases, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sharded, model, _ = cases["log", "sparse-ease"]
    shards = str(sharded.paths[0].parent)
    assert main(["fit", shards, "-o", "model", "--k", "20"]) == 0
    assert main(["fit", shards, "-o", str(sharded.paths[0])]) == 2
    assert main(["lists", "--include-seen", "model", shards, "-o", "lists", "-n", "3"]) == 0
    sharded.write_recommendations(model, "expected", 3, include_seen=True)
    assert read_lists("lists").equals(read_lists("expected"))
    capsys.readouterr()
    for line, expected in {
        "recommend model --history i1": model.recommend(history=["i1"]).drop("user"),
        "similar model i1": model.similar_items("i1"),
    }.items():
        assert main([*line.split(), "--format", "json"]) == 0
        assert json.loads(capsys.readouterr().out) == json.loads(expected.write_json())
    assert main(["recommend", "model", "--history", "i1", "--explain"]) == 0
    for line in "recommend model u1", "recommend model --all", "update model --remove-item i1":
        assert main(line.split()) == 1
        assert "fitted from shards" in capsys.readouterr().err


@pytest.mark.parametrize("name", MODELS)
def test_stored_models_keep_their_answers(cases, name):
    stored, case = cf.load(STORED / f"{name}-from-shards-v3.ptree"), cases["stars", name]
    case.assert_same(*(each.recommend(history=[7, 14]) for each in (stored, case.local)))
    case.assert_same(stored.similar_items(), case.local.similar_items())


@pytest.mark.parametrize(
    "damage",
    [{"like_threshold": np.nan}, {"like_threshold": 9}, {"size": 2**70}, {"events": 1}, {}],
    ids=str,
)
def test_a_stored_model_that_contradicts_itself_is_refused(damage, tmp_path):
    kind, path = "model from shards", STORED / "sparse-ease-from-shards-v3.ptree"
    metadata, arrays = container.load(path, {kind: lambda *stored: stored})
    metadata["ratings"] |= damage
    if not damage:
        supports = list(arrays)[-1]
        arrays[supports] = -arrays[supports]
    container.write(tmp_path / "model", kind, metadata, arrays)
    with pytest.raises(ValueError, match="is damaged"):
        cf.load(tmp_path / "model")


def test_a_shard_that_is_replaced_is_noticed(tmp_path):
    sharded = cf.shard_ratings(as_parquet(tmp_path / "in", ([1, 1], [2, 3])), tmp_path / "out")
    cf.Ratings([1, 2], [2, 3]).save(sharded.paths[0])
    with pytest.raises(ValueError, match="has changed since it was opened"):
        sharded.similar_items()


@pytest.mark.parametrize(
    ("count", "parts"), [(1, 1), (3, 9), (40, 1), (40, 2.5), (60, 4), (60, 99)]
)
def test_subsets_cover_every_pair_and_one_owns_it(count, parts):
    subsets = covering_subsets(np.random.default_rng(0).permutation(count), parts, 1)
    owned = [
        (i, j)
        for columns, groups, owns_groups in subsets
        for (i, a), (j, b) in combinations(zip(columns, groups, strict=True), 2)
        if a != b or owns_groups
    ]
    assert sorted(owned) == list(combinations(range(count), 2))
    assert count < 40 or max(len(each.columns) for each in subsets) <= count / 2
