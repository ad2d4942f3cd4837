"""Shards, models and lists on an S3-compatible server, which these tests start on loopback.

Every call names that server and dummy credentials. The environment, which the workers inherit,
names it again and turns off every other source of credentials, so no other address is ever tried.
"""

import os
import traceback
import uuid

import polars as pl
import pytest
from support.clusters import kill_once, two_workers
from support.generated import generate
from support.shards import as_parquet, read_lists

import ptree
import ptree_cf as cf
from ptree_cf.cli import main

pytestmark = pytest.mark.slow

KEY, SECRET = "dummy-key-id", "dummy-secret-value"
ROWS = generate()[0]
LOCAL = cf.ItemKNN().fit(cf.Ratings(*ROWS))


@pytest.fixture(scope="module")
def options():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(("AWS_", "FSSPEC_")) or name.upper().endswith("_PROXY"):
                patch.delenv(name)
        for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG":
            patch.setenv(name, os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        try:
            yield {"key": KEY, "secret": SECRET, "endpoint_url": endpoint}
        finally:
            server.stop()


@pytest.fixture(scope="module")
def store(options):
    from s3fs import S3FileSystem

    return S3FileSystem(**options, use_listings_cache=False)


@pytest.fixture(scope="module")
def client(options):
    with two_workers() as client:
        for name in "AWS_EC2_METADATA_DISABLED", "AWS_ENDPOINT_URL":
            assert set(client.run(os.getenv, name).values()) == {os.environ[name]}
        yield client


@pytest.fixture
def bucket(store, tmp_path):
    """The URL of a new bucket, whose folder "in" has the ratings."""
    store.mkdir(name := uuid.uuid4().hex)
    store.put(str(as_parquet(tmp_path / "in", ROWS)), f"{name}/in", recursive=True)
    return f"s3://{name}"


def download(store, url, folder):
    store.get(url, str(folder), recursive=True)
    return folder


def names(store, url):
    return sorted(path.rpartition("/")[2] for path in store.find(url))


def test_from_files_to_lists_on_workers_of_which_one_is_killed(
    options, store, bucket, client, tmp_path
):
    sharded = cf.shard_ratings(
        f"{bucket}/in", f"{bucket}/shards", client=client, shards=8, storage_options=options
    )
    assert names(store, f"{bucket}/shards") == [f"shard-{at}-of-8.ptree" for at in range(1, 9)]
    sharded.fit(cf.ItemKNN()).save(f"{bucket}/model", storage_options=options)
    model = cf.load(f"{bucket}/model", storage_options=options)
    assert model.similar_items().equals(LOCAL.similar_items())
    with kill_once(client, "recommending"):
        sharded.write_recommendations(model, f"{bucket}/lists")
    assert read_lists(download(store, f"{bucket}/lists", tmp_path / "l")).equals(LOCAL.recommend())
    for path in store.find(bucket):
        assert not any(text.encode() in store.cat_file(path) for text in options.values())
    assert SECRET not in repr([sharded, sharded.paths, sharded.columns.shards])


def test_partitions_and_other_files_count_as_on_a_disk(options, store, bucket, tmp_path):
    table = tmp_path / "table"
    for item, name in (7, "a.parquet"), (8, "000000_0"):
        (table / f"item={item}").mkdir(parents=True)
        pl.DataFrame({"user": ["ann", "bob"]}).write_parquet(table / f"item={item}" / name)
    (table / "_SUCCESS").touch()
    (table / "notes.txt").write_text("no data")
    store.put(str(table), url := f"{bucket}/table", recursive=True)
    store.pipe(f"{url}/item=7", b"")  # as some programs mark a folder

    def read(source, out):
        sharded = cf.shard_ratings(source, tmp_path / out, shards=1, storage_options=options)
        return cf.load(*sharded.paths).to_frame()

    assert read(url, "a").equals(cf.read_ratings(table).to_frame())
    assert read(f"{bucket}/in/00.parquet", "b").equals(read(tmp_path / "in/00.parquet", "c"))
    store.pipe(f"{url}/item=7/b.parquet", b"this is not Parquet")
    with pytest.raises(ValueError, match=f"^{url}/item=7/b.parquet: cannot read it as Parquet"):
        read(url, "d")
    store.pipe(f"{url}/_delta_log/0.json", b"{}")
    with pytest.raises(ValueError, match=f"^{url}/_delta_log is the log of a Delta"):
        read(url, "d")
    with pytest.raises(FileNotFoundError, match=f"nothing at {bucket}/none"):
        read(f"{bucket}/none", "d")


def test_unfinished_output_cannot_be_taken_for_complete(options, store, bucket, tmp_path):
    shards, lists, refusals = f"{bucket}/shards", f"{bucket}/lists", []

    def open_early(stage, share):
        if stage == "building":
            with pytest.raises(ValueError, match="is unfinished") as refusal:
                cf.ShardedRatings(shards, storage_options=options)
            refusals.append(refusal)

    def read_early_and_stop(stage, share):
        if stage == "recommending" and share > 0:
            partial = download(store, lists, tmp_path / "partial")
            assert list(partial.glob("part-*"))
            with pytest.raises(pl.exceptions.PolarsError):
                pl.read_parquet(partial)
            store.pipe({f"{lists}/notes.txt": b"mine", f"{lists}/part-two/a.parquet": b"mine"})
            raise KeyboardInterrupt

    with ptree.watch_progress(open_early):
        sharded = cf.shard_ratings(f"{bucket}/in", shards, shards=2, storage_options=options)
    assert refusals
    with ptree.watch_progress(read_early_and_stop), pytest.raises(KeyboardInterrupt):
        sharded.write_recommendations(LOCAL, lists)
    assert names(store, lists) == ["UNFINISHED.parquet", "a.parquet", "notes.txt"]
    with pytest.raises(FileExistsError, match="is unfinished"):
        sharded.write_recommendations(LOCAL, lists)
    with pytest.raises(FileExistsError, match="name a new folder"):
        sharded.write_recommendations(LOCAL, shards)
    with pytest.raises(ValueError, match="no_such_column"):
        cf.shard_ratings(
            f"{bucket}/in", f"{bucket}/x", user="no_such_column", storage_options=options
        )
    assert not names(store, f"{bucket}/x")
    store.pipe(f"{shards}/shard-1-of-2.ptree", store.cat_file(f"{shards}/shard-2-of-2.ptree"))
    with pytest.raises(ValueError, match="has changed since it was opened"):
        sharded.similar_items()


def test_errors_show_no_credentials(options, bucket, monkeypatch):
    def refuse(self, *_, **__):
        raise RuntimeError(f"the server refused {self.key} with {self.secret}")

    monkeypatch.setattr("s3fs.S3FileSystem.invalidate_cache", refuse)
    with pytest.raises(OSError, match=r"refused \*\*\* with \*\*\*") as caught:
        cf.ShardedRatings(f"{bucket}/shards", storage_options=options)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None
    with pytest.raises(FileNotFoundError, match=r"memory://\*\*\*@place/model") as caught:
        cf.load(f"memory://me:a/{SECRET}@place/model")  # This file system is in the process.
    assert SECRET not in str(caught.value)


def test_the_commands(options, store, bucket, tmp_path):
    flags = [word for key in options for word in ("--storage-option", f"{key}={options[key]}")]
    for line in (
        "shard B/in -o B/shards --shards 2",
        "fit B/shards -o B/model",
        "lists B/model B/shards -o B/lists",
        "deviations B/shards -o B/deviations",
    ):
        assert main([*line.replace("B/", f"{bucket}/").split(), *flags]) == 0
    assert read_lists(download(store, f"{bucket}/lists", tmp_path / "l")).equals(LOCAL.recommend())
    deviations = pl.read_parquet(download(store, f"{bucket}/deviations", tmp_path / "d"))
    assert deviations.sort("item", "other").equals(cf.SlopeOne().fit(LOCAL.ratings).deviations())
