import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import ptree_cf as cf
from ptree import storage


def every_form():
    """String and integer ids, times, decimals, and a node of each form."""
    users = [np.arange(33_000), np.arange(0, 33_000, 3), np.arange(5, 33_000, 900)]
    items = np.repeat(["full", "ünevén", ""], list(map(len, users)))
    users = np.concatenate(users)
    return cf.Ratings(users - 5, items, users % 10 / 2 - 1, times=(users % 100).astype(np.uint8))


def small():
    users, items = np.nonzero(np.arange(700)[:, None] % [1, 2, 97] == 0)
    days = np.datetime64("2020-01-01") + (users % 9).astype("timedelta64[D]")
    return cf.Ratings(
        users - 5, np.array(["all", "évén", ""])[items], users % 10 / 2 - 1, times=days
    )


def with_checksum(content):
    return content[:-4] + struct.pack("<I", zlib.crc32(content[:-4]))


@pytest.mark.parametrize("make", [every_form, small, lambda: cf.Ratings(["a", "b"], [1, 1])])
def test_saved_ratings_come_back(tmp_path, make):
    ratings = make()
    ratings.save(tmp_path / "store")
    loaded = cf.load(tmp_path / "store")
    loaded.save(tmp_path / "store")  # over the file that it maps
    assert loaded.to_frame().equals(ratings.to_frame())
    assert cf.load(tmp_path / "store").to_frame().equals(ratings.to_frame())
    assert (
        cf.ItemKNN().fit(loaded).similar_items().equals(cf.ItemKNN().fit(ratings).similar_items())
    )
    assert os.listdir(tmp_path) == ["store"]


def test_version_1_opens():
    stored = cf.load(Path(__file__).parent / "stored" / "ratings-v1.ptree")
    assert stored.to_frame().equals(small().to_frame())


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    (tmp_path / "store").write_text("old")

    def no_room(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", no_room)
    with pytest.raises(OSError, match=r"No space left.*store"):
        small().save(tmp_path / "store")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "store").touch(0o600)
    small().save(tmp_path / "store")
    assert (tmp_path / "store").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "not a ptree file"),
        (lambda content: b"user,item\n1,2\n", "not a ptree file"),
        (lambda content: content[:10], "cut short"),
        (lambda content: content[:-100], "cut short or altered"),
        (lambda content: content[:900] + b"\xff" + content[901:], "cut short or altered"),
        (lambda content: content[:8] + b"\x02" + content[9:], "version 2: upgrade"),
        (lambda content: with_checksum(content.replace(b"ratings", b"a model")), "holds a model"),
        (lambda content: with_checksum(content.replace(b'"top": 9', b'"top": 8')), "above the"),
    ],
)
def test_damaged_files(tmp_path, damage, message):
    small().save(tmp_path / "store")
    (tmp_path / "bad").write_bytes(damage((tmp_path / "store").read_bytes()))
    with pytest.raises(ValueError, match=message):
        cf.load(tmp_path / "bad")


def test_altered_arrays_are_refused_or_consistent(tmp_path):
    every_form().save(tmp_path / "store")
    rng, refused = np.random.default_rng(0), 0
    with storage.read(tmp_path / "store", "ratings") as (facts, arrays):
        pass
    for _ in range(150):
        name = rng.choice(["nodes", "payload", "node_starts", "payload_starts", "entry_starts"])
        altered = arrays[name].copy()
        altered.view(np.uint8)[rng.integers(altered.nbytes)] ^= 1 << rng.integers(8)
        storage.write(tmp_path / "bad", "ratings", facts, arrays | {name: altered})
        try:
            ratings = cf.load(tmp_path / "bad")
        except ValueError:
            refused += 1
            continue
        for item, rows in ratings.to_frame().group_by("item"):
            assert rows["user"].n_unique() == len(rows) == ratings.co_support(*item, *item)
    assert refused > 100
