"""Saves keep permissions, last, and leave no litter. Loaded objects do not need their files."""

import errno
import fcntl
import os
import signal
import stat
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ptree
import ptree_cf as cf
from ptree.storage import container
from ptree.storage.atomic_write import new_folder, replacing

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
COLUMN = ptree.Column([1, 2, 4])


def kill_during(writing, path):
    if (child := os.fork()) == 0:
        try:
            with writing(path):
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL


def overwrite_in_place(path):
    with open(path, "r+b") as file:
        file.write(bytes(path.stat().st_size))


def test_a_loaded_object_does_not_depend_on_its_file(tmp_path):
    model = cf.SlopeOne().fit(cf.Ratings([1, 1, 2], ["a", "b", "a"], [2, 5, 1]))
    model.save(tmp_path / "model")
    COLUMN.save(tmp_path / "column")
    loaded_model, loaded_column = cf.load(tmp_path / "model"), ptree.load(tmp_path / "column")
    for path in tmp_path.iterdir():
        overwrite_in_place(path)
    assert loaded_model.predict(2, "b") == 4
    assert loaded_column.to_numpy().tolist() == [1, 2, 4]


@pytest.mark.parametrize("mmap", [False, True])
def test_loaded_arrays_are_aligned_read_only_and_checked(tmp_path, mmap):
    path, builders = tmp_path / "file", {"arrays": lambda _, arrays: arrays}
    saved = {"odd": np.arange(3, dtype=np.uint8), "long": np.arange(200_001)}
    container.write(path, "arrays", {}, saved)
    for name, array in container.load(path, builders, mmap=mmap).items():
        assert np.array_equal(array, saved[name])
        assert array.ctypes.data % 64 == 0
        assert not array.flags.writeable
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="cut short"):
        container.load(path, builders, mmap=mmap)


def test_mapping_and_shards_make_no_copy(tmp_path):
    def bytes_held(load):
        tracemalloc.start()
        try:
            loaded = load()
            return tracemalloc.get_traced_memory()[0] if len(loaded) else None
        finally:
            tracemalloc.stop()

    rows = np.arange(100_000)
    ptree.Column(rows * 2_654_435_761 % 2**31).save(column := tmp_path / "column")
    frame = pl.DataFrame({"user": rows % 1031, "item": rows % 97, "rating": rows % 30_011})
    frame.write_parquet(tmp_path / "ratings.parquet")
    sharded = cf.shard_ratings(tmp_path / "ratings.parquet", tmp_path / "shards", shards=1)
    (shard,) = sharded.paths
    for load, path in (ptree.load, column), (cf.load, shard):
        assert bytes_held(lambda: load(path)) > path.stat().st_size  # noqa: B023
        assert bytes_held(lambda: load(path, mmap=True)) < path.stat().st_size / 4  # noqa: B023
    assert bytes_held(sharded.columns.shards[0].load) < shard.stat().st_size / 4


@pytest.mark.parametrize("writing", [replacing, new_folder])
def test_killed_saves_leave_no_litter(tmp_path, writing):
    (tmp_path / ".mine.tmp").touch()
    for number in range(3):
        kill_during(writing, tmp_path / f"killed-{number}")
        assert len(os.listdir(tmp_path)) == 2
    COLUMN.save(tmp_path / "column")
    assert sorted(os.listdir(tmp_path)) == [".mine.tmp", "column"]


def test_a_folder_whose_filling_was_killed_counts_as_empty(tmp_path):
    kill_during(new_folder, tmp_path)
    with new_folder(tmp_path) as folder:
        kill_during(replacing, folder / "lost")
        COLUMN.save(folder / "column")
    assert os.listdir(tmp_path) == ["column"]


@pytest.mark.parametrize("has_locks", [True, False])
def test_a_running_save_is_left_alone(tmp_path, monkeypatch, has_locks):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    if not has_locks:
        monkeypatch.setattr(fcntl, "flock", no_locks)
    with replacing(tmp_path / "file") as temporary:
        temporary.write_text("slow")
        COLUMN.save(tmp_path / "file")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]


def test_saves_at_the_same_time_all_succeed(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(COLUMN.save, [tmp_path / str(number % 3) for number in range(100)]))
    assert [ptree.load(path).sum() for path in tmp_path.iterdir()] == [7, 7, 7]


@pytest.mark.parametrize("writing", [replacing, new_folder])
def test_the_folder_is_synced_after_the_rename(tmp_path, monkeypatch, writing):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, os.listdir(tmp_path)))
    )
    with writing(tmp_path / "new"):
        pass
    assert synced[0][0] == (tmp_path / "new").stat().st_ino
    assert "new" not in synced[0][1]
    assert synced[-1] == (tmp_path.stat().st_ino, ["new"])


def test_what_is_read_only_is_not_written(tmp_path):
    (tmp_path / "file").write_text("old")
    (tmp_path / "file").chmod(0o444)
    (tmp_path / "link").symlink_to("file")
    for name in "file", "link":
        with pytest.raises(PermissionError, match=f"read-only.*{name}"):
            COLUMN.save(tmp_path / name)
    assert (tmp_path / "file").read_text() == "old"
    (tmp_path / "folder").mkdir(0o555)
    with pytest.raises(PermissionError, match="read-only"), new_folder(tmp_path / "folder"):
        pass


def test_an_empty_folder_is_filled_and_not_replaced(tmp_path, monkeypatch):
    (tmp_path / "private").mkdir(0o700)
    monkeypatch.chdir(tmp_path / "private")
    with pytest.raises(KeyboardInterrupt), new_folder("."):
        raise KeyboardInterrupt
    with new_folder(".") as folder:
        COLUMN.save(folder / "column")
    assert os.listdir() == ["column"]
    assert Path().samefile(tmp_path / "private")
    assert stat.S_IMODE(Path().stat().st_mode) == 0o700
