"""Ctrl-C, forks, threads, odd arrays, limits and lopsided data."""

import multiprocessing
import os
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.generated import MODELS, generate

import ptree
import ptree_cf as cf
from ptree._util import memory
from ptree.mining import ClosedKNNClassifier, frequent_itemsets
from ptree.parallel import threads
from ptree_cf.cli import main

ROWS, ASKED = generate()


def answers(model):
    """Recommendations and predictions, which must vary for a comparison to mean anything."""
    found = model.recommend(n=3, include_seen=not model.scores_new_items)
    assert found["score" if model.scores_new_items else "item"].n_unique() > 3
    if not model.predicts_ratings:
        return found.rows()
    predicted = model.predict(*ASKED).tolist()
    assert len(set(predicted)) > 3
    return found.rows(), predicted


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"popular", "buy-again"}))
def test_ctrl_c_leaves_a_model_unfitted(name):
    model = MODELS[name]()

    def press_ctrl_c(stage, share):
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt), ptree.watch_progress(press_ctrl_c):
        model.fit(cf.Ratings(*ROWS))
    with pytest.raises(ValueError, match="not fitted"):
        model.recommend()
    assert answers(model.fit(cf.Ratings(*ROWS))) == answers(MODELS[name]().fit(cf.Ratings(*ROWS)))


@pytest.mark.parametrize(
    "call",
    [
        lambda work: threads.interruptible(10**9, work, 0),
        lambda work: threads.run_all(work, range(99), 2),
    ],
)
def test_ctrl_c_waits_for_no_running_call(call):
    released, started, finished = threading.Event(), [], []

    def work(task):
        started.append(task)
        if task == 0:
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        finished.append(released.wait(20))

    with pytest.raises(KeyboardInterrupt):
        call(work)
    assert finished == []
    assert len(started) in (1, 2)
    released.set()


def test_ctrl_c_leaves_no_partial_file(tmp_path, monkeypatch):
    cf.Ratings(*ROWS).save(tmp_path / "ratings")
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGINT))
    assert main(["fit", str(tmp_path / "ratings"), "-o", str(tmp_path / "model")]) == 130
    assert os.listdir(tmp_path) == ["ratings"]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", ["item-knn", "slope-one", "svd", "ease", "sparse-ease"])
def test_large_batches_after_a_fork(name):
    users, items, values = cf.datasets.netflix_like(3000, 200)
    users, items = users.astype(str), items.astype(str)
    model = MODELS[name]().fit(cf.Ratings(users, items, values))

    def ask():
        top_n = model.recommend(n=50)["item"].to_list()
        return top_n, model.predicts_ratings and model.predict(users, items, details=True).rows()

    expected = ask()
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(ask() != expected))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def in_eight_threads(work):
    barrier = threading.Barrier(8)

    def at_once(_):
        barrier.wait()
        return work()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(at_once, range(8)))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("budget", [None, 6000])
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_eight_threads_share_a_fresh_model(make, budget):
    has_budget = "memory" in make().options() and make is not cf.EASE
    serial, shared = (
        make(**{"memory": budget} if has_budget else {}).fit(cf.Ratings(*ROWS)) for _ in "ab"
    )
    assert in_eight_threads(lambda: answers(shared)) == [answers(serial)] * 8


def test_eight_threads_share_a_lazily_evaluated_tree():
    values = np.random.default_rng(0).integers(0, 1000, 300_000)
    column = ptree.Column(values)
    tree = (column > 10) & (column < 700)
    expected = values[(values > 10) & (values < 700)].sum()
    assert in_eight_threads(lambda: column.sum(tree)) == [expected] * 8


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


@pytest.mark.native
@pytest.mark.parametrize(
    "odd",
    [
        read_only,
        lambda array: array.repeat(2, axis=-1)[..., ::2],
        lambda array: array[::-1].copy()[::-1],
        lambda array: array.astype(array.dtype.newbyteorder()),
        lambda array: np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(
            array.shape
        ),
    ],
    ids=["read-only", "strided", "reversed", "swapped", "unaligned"],
)
def test_odd_arrays(odd):
    users, items, values = ROWS
    image, points = items[:600].reshape(20, 30).astype("u2"), np.column_stack([users, items])

    def results(given):
        model = cf.ItemKNN().fit(cf.Ratings(*map(given, ROWS), times=given(users)))
        table = ptree.Table({"a": given(users), "b": given(values / 7), "c": given(values > 3)})
        scene = ptree.raster.Raster.from_array(given(image))
        return (
            model.predict(*map(given, ASKED)).tolist(),
            model.recommend(given(users[:50]), deny=given(items[:3])).rows(),
            table.rows(ptree.PTree.from_bools(given(users > 9))).rows(),
            ptree.PTree.from_indices(given(users), 999).to_indices().tolist(),
            scene.to_image(scene[0]).tolist(),
            ClosedKNNClassifier().fit(given(points), given(values)).predict(given(points)).tolist(),
            frequent_itemsets(given(image % 9), 0.1, form="columns", max_size=3).rows(),
        )

    assert results(odd) == results(np.array)


def test_a_large_id_takes_no_room():
    tracemalloc.start()
    model = cf.ItemKNN().fit(
        cf.Ratings([1, 10**12, 10**12], [10**12, 10**12, -(10**18)], [1, 2, 3])
    )
    found = model.recommend(1)["item"].to_list()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == [-(10**18)]
    assert peak < 10**8


def huge(value, count):
    """An array of `count` equal values that takes no memory."""
    return np.broadcast_to(np.array(value), count)


@pytest.mark.native
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ptree.PTree.from_indices([], 2**31), ValueError, "at most 2,147,450,880 rows"),
        (lambda: ptree.Column(huge(1, 2**31)), ValueError, "at most 2,147,450,880 rows"),
        (lambda: ptree.Column([2**64]), ValueError, "64 bits"),
        (lambda: cf.Ratings([2**63], [1]), ValueError, "past 63 bits must be given as strings"),
        (lambda: cf.Ratings([1, 2], [1, 1], [0, 2**41]), ValueError, "must lie within"),
        (lambda: cf.Ratings(*[huge(1, 10**12)] * 3), MemoryError, "GB is free"),
        (lambda: cf.datasets.netflix_like(10**9), MemoryError, "GB is free"),
        (lambda: cf.SVD(10**10).fit(cf.Ratings(*ROWS)), (MemoryError, ValueError), "factors"),
    ],
)
def test_limits(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_what_cannot_fit_is_refused_before_it_starts(monkeypatch):
    items = np.arange(9000)  # Each has a user of its own, and user 0 links them all.
    model = cf.ItemKNN().fit(cf.Ratings(np.append(items, 0 * items), np.tile(items, 2)))
    monkeypatch.setattr(memory, "free_bytes", lambda: 10**8)
    for call in (
        lambda: model.recommend(n=9000),
        lambda: model.similar_items(n=9000),
        lambda: ptree.PairSums(model.ratings.columns).table(),
    ):
        with pytest.raises(MemoryError, match=r"would take [\d.]+ GB, and 0.1 GB is free"):
            call()


LOPSIDED = {
    "one user": ([0] * 40, range(40), np.arange(40) % 5),
    "one item": (range(40), [0] * 40, np.arange(40) % 5),
    "one rated all": ([0] * 40 + [1, 2], [*range(40), 3, 3], np.arange(42) % 5),
    "constant": (np.arange(60) // 6, np.arange(60) % 9, [4] * 60),
}


@pytest.mark.native
@pytest.mark.parametrize("rows", LOPSIDED.values(), ids=LOPSIDED)
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_lopsided_ratings_give_defined_answers(make, rows):
    ratings = cf.Ratings(*rows)
    model = make().fit(ratings)
    users, items, values = map(np.asarray, rows)
    found = model.recommend(0, n=99)
    assert sorted(found["item"]) == np.setdiff1d(items, items[users == 0]).tolist()
    assert found["score"].is_finite().all()
    if model.predicts_ratings:
        predicted = model.predict([0, 1, 99, 0], [0, 5, 0, 99])
        assert ((predicted >= values.min()) & (predicted <= values.max())).all()
