"""Work on shards and on a cluster of worker processes equals the same work in one process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import dask
import numpy as np
import polars as pl
import pytest
import rasterio
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal
from support.clusters import (
    OPTIONS,
    WORKER_BYTES,
    kill_once,
    time_limit,
    two_workers,
    wait_for_two_workers,
)
from support.generated import MODELS, SCALES, generate
from support.rasters import BANDS, CLASSES, write_raster
from support.shards import as_parquet, read_lists

import ptree
import ptree_cf as cf
from ptree.cli import main as ptree_main
from ptree.mining import ClosedKNNClassifier
from ptree.parallel.dask import distribute
from ptree_cf.cli import main
from ptree_cf.similarity.measures import CORRECTIONS, SIMILARITIES


@pytest.fixture(scope="module")
def client():
    with two_workers() as client:
        yield client


def read_deviations(sharded, folder):
    sharded.write_deviations(folder)
    return pl.read_parquet(folder).sort("item", "other")


@pytest.mark.parametrize("scale", SCALES)
def test_shards_give_the_same_bits(tmp_path, scale, monkeypatch):
    monkeypatch.setattr("ptree.parallel.dask._MOST_TASK_BYTES", 150_000)  # for several blocks
    rows = generate(scale)[0]
    ratings = cf.Ratings(*rows)
    sharded = cf.shard_ratings(as_parquet(tmp_path / "in", rows), tmp_path / "out", shards=4)
    assert (len(sharded), sharded.items.tolist()) == (len(ratings), ratings.items.tolist())
    names = [*(name for name in SIMILARITIES if "svd" not in name), lambda n, x, y, *_: x - y / n]
    for at, name in enumerate(names):
        model = cf.ItemKNN(similarity=name, correction=CORRECTIONS[at % 4])
        assert sharded.similar_items(model, 7).equals(model.fit(ratings).similar_items(n=7))
    assert read_deviations(sharded, tmp_path / "d").equals(cf.SlopeOne().fit(ratings).deviations())


def test_deviations_worked_by_hand():
    model = cf.SlopeOne().fit(cf.Ratings([1, 1, 1, 2, 2, 3], list("abcabd"), [5, 3, 2.5, 3, 4, 1]))
    assert model.deviations(["a", "d"]).rows() == [("a", "b", 0.5, 2), ("a", "c", 2.5, 1)]


def test_shards_with_other_grids_and_items(tmp_path):
    """Each shard has one user: one gave only 3s, one whole stars, and one half stars."""
    rows = list("aabbbccc"), [1, 2, 1, 2, 3, 2, 3, 4], [3, 3, 1, 5, 3, 0.5, 4.5, 2]
    sharded = cf.shard_ratings(as_parquet(tmp_path / "in", rows), tmp_path / "out", shards=50)
    assert [len(cf.load(path).users) for path in sharded.paths] == [1, 1, 1]
    model = cf.ItemKNN(correction=None).fit(cf.Ratings(*rows))
    assert sharded.similar_items(model).equals(model.similar_items())


def test_an_event_log_and_repeated_pairs(tmp_path):
    log = as_parquet(tmp_path / "log", generate()[0][:2])
    expected = cf.ItemKNN().fit(cf.read_ratings(log)).similar_items()
    assert cf.shard_ratings(log, tmp_path / "a", shards=2).similar_items().equals(expected)
    twice = as_parquet(tmp_path / "twice", ([1] * 4, [2] * 4, [3, 5, 4, None]), 2)
    with pytest.warns(UserWarning, match="left out 1 of 4 rows"):
        (path,) = cf.shard_ratings(twice, tmp_path / "b", duplicates="last").paths
    assert cf.load(path).to_frame().rows() == [(1, 2, 4)]


@pytest.mark.slow
def test_mistakes_leave_nothing_behind(tmp_path, client):
    source = as_parquet(tmp_path / "in", ([1, 1, 2], [2, 2, 2], [3, 4, 5]))
    with pytest.raises(ValueError, match="user 1 gave item 2 both 3 and 4"):
        cf.shard_ratings(source, tmp_path / "out", client=client)
    with pytest.raises(FileExistsError, match="name a new folder"):
        cf.shard_ratings(source, source)
    with pytest.raises(TypeError, match="must be a dask"):
        cf.shard_ratings(source, tmp_path / "out", client="tcp://")
    assert (os.listdir(tmp_path), len(os.listdir(source))) == (["in"], 3)
    sharded = cf.shard_ratings(source, tmp_path / "out", shards=9, duplicates="mean")
    sharded.paths[0].unlink()
    with pytest.raises(ValueError, match="is incomplete"):
        cf.ShardedRatings(tmp_path / "out")


@pytest.mark.slow
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_recommendations_and_folds(client, make):
    ratings = cf.Ratings(*generate()[0])
    model = make().fit(ratings)
    asked = {"users": [-1, *ratings.users[::-1]], "deny": [7]}
    assert model.recommend(**asked, client=client).equals(model.recommend(**asked))
    assert_frame_equal(*(cf.cross_validate(model, ratings, 2, client=c) for c in (client, None)))


@pytest.mark.slow
def test_a_scene(client, tmp_path):
    path = write_raster(tmp_path / "all.tif", BANDS, nodata=45)
    model = ClosedKNNClassifier().fit(BANDS.reshape(3, -1).T[::9], CLASSES.ravel()[::9])
    maps = []
    for each in client, None:
        counts = ptree.raster.classify(model, path, tmp_path / "m.tif", window=999, client=each)
        with rasterio.open(tmp_path / "m.tif") as out:
            maps.append((counts, out.read(1).tolist()))
    assert maps[0] == maps[1]
    has_data = (BANDS != 45).all(axis=0)
    assert maps[0][1] == np.where(has_data, CLASSES, 255).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["dealing", "building", "similarities", "recommending"])
def test_a_worker_is_killed_midway(client, tmp_path, stage, monkeypatch):
    monkeypatch.setattr("ptree.parallel.dask._MOST_TASK_BYTES", 20_000)
    rows = generate()[0]
    model = cf.ItemKNN(similarity="pearson").fit(cf.Ratings(*rows))
    with kill_once(client, stage):
        source = as_parquet(tmp_path / "in", rows, 9)
        sharded = cf.shard_ratings(source, tmp_path / "out", client=client, shards=8)
        found = sharded.similar_items(model), model.recommend(client=client)
    assert found[0].equals(model.similar_items())
    assert found[1].equals(model.recommend())


@pytest.mark.slow
def test_a_worker_is_killed_during_the_regressions(client, tmp_path, monkeypatch):
    monkeypatch.setattr("ptree.parallel.dask._MOST_TASK_BYTES", 100_000)
    cf.shard_ratings(as_parquet(tmp_path / "in", generate()[0]), tmp_path / "out", shards=3)
    with kill_once(client, "regressions"):
        model = cf.ShardedRatings(tmp_path / "out", client).fit(cf.SparseEASE())
    undisturbed = cf.ShardedRatings(tmp_path / "out").fit(cf.SparseEASE())
    assert model.similar_items(n=60).equals(undisturbed.similar_items(n=60))


@pytest.mark.slow
def test_a_worker_dies_in_the_middle_of_a_file_of_lists(client, tmp_path, monkeypatch):
    monkeypatch.setattr("ptree.parallel.dask._MOST_TASK_BYTES", 20_000)  # for several files a shard
    wait_for_two_workers(client)
    source, death = as_parquet(tmp_path / "in", generate()[0]), tmp_path / "died"
    sharded = cf.shard_ratings(source, tmp_path / "out", client=client, shards=2)
    model = sharded.fit(cf.ItemKNN())

    def die_in_the_second_file():
        write, paths = pl.DataFrame.write_parquet, []

        def write_or_die(table, path):
            paths.append(path)
            if len(paths) == 2 and not death.exists():
                death.touch()
                path.write_bytes(b"PAR1 and no more")
                os._exit(1)
            write(table, path)

        pl.DataFrame.write_parquet = write_or_die

    client.run(die_in_the_second_file)
    with time_limit(120):
        sharded.write_recommendations(model, tmp_path / "lists")
    assert death.exists()
    assert all(name.startswith("part-") for name in os.listdir(tmp_path / "lists"))
    expected = cf.ItemKNN().fit(cf.read_ratings(source)).recommend()
    assert read_lists(tmp_path / "lists").equals(expected)


@pytest.mark.slow
def test_workers_with_less_memory_than_one_process_needs(client, tmp_path):
    users, items = np.nonzero(np.random.default_rng(0).integers(0, 4, (240_000, 200), "u1") == 0)
    source = as_parquet(tmp_path / "in", (users, items, (users * items % 11) / 2), 12)
    code = (
        "import sys, ptree_cf as cf; source, out = sys.argv[1:]\n"
        "cf.ItemKNN().fit(cf.read_ratings(source)).similar_items().write_parquet(out)\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    command = [sys.executable, "-c", code, source, tmp_path / "local"]
    peak = 1024 * int(subprocess.check_output(command, cwd=Path(cf.__file__).parent.parent))
    assert peak > WORKER_BYTES
    wait_for_two_workers(client)
    workers = client.run(os.getpid)
    found = cf.shard_ratings(source, tmp_path / "out", client=client).similar_items()
    assert found.equals(pl.read_parquet(tmp_path / "local"))
    assert client.run(os.getpid) == workers  # none went over its limit and was restarted


@pytest.mark.slow
def test_a_task_that_kills_its_workers_is_a_clear_error():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=1, **OPTIONS) as local,
        Client(local) as own,
        pytest.raises(MemoryError, match="killed each worker"),
    ):
        list(distribute(own, lambda code, _: os._exit(code), 1, [0]))


@pytest.mark.slow
def test_the_commands(client, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ratings = cf.read_ratings(as_parquet(tmp_path / "in", generate()[0]))

    def run(command, entry=main):
        assert entry([*command.split(), "--scheduler", client.scheduler.address]) == 0
        return capsys.readouterr().out

    run("shard in -o shards")
    model = cf.ItemKNN(similarity="cosine").fit(ratings)
    found = run("neighbors shards -n 3 --similarity cosine --format json")
    assert json.loads(found) == json.loads(model.similar_items(n=3).write_json())
    run("fit shards -o from-shards --similarity cosine")
    run("lists from-shards shards -o lists")
    assert read_lists("lists").equals(model.recommend())
    run("deviations shards -o deviations")
    deviations = pl.read_parquet("deviations").sort("item", "other")
    assert deviations.equals(cf.SlopeOne().fit(ratings).deviations())
    model.save("model")
    assert json.loads(run("recommend model --all --format json")) == model.recommend().to_dicts()
    (scores,) = json.loads(run("evaluate in --model svd --folds 3 --format json"))
    assert scores["rmse"] == pytest.approx(cf.cross_validate(cf.SVD(), ratings, 3)["rmse"].mean())
    write_raster("all.tif", BANDS)
    write_raster("labels.tif", CLASSES.astype("u1"))
    assert "100.0%" in run("classify all.tif --labels labels.tif -o m.tif --block 8", ptree_main)
