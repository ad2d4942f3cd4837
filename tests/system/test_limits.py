"""Budgets and threads follow the limits on the process, and no call changes its shared settings."""

import mmap
import os
import resource
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import polars as pl
import psutil
import pytest
from distributed import Client
from threadpoolctl import ThreadpoolController

import ptree
import ptree_cf as cf
from ptree._util import cgroups
from ptree._util.memory import free_bytes
from ptree.parallel.dask import distribute
from ptree.parallel.threads import thread_count
from ptree_cf._validation import budget
from ptree_cf.reading.ratings import read_rows

MB = 10**6
V2 = "30 20 0:26 {root} {top} rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = (
    "31 20 0:27 {root} {top}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "32 20 0:28 {root} {top}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "33 20 0:29 {root} {top}/memory rw - cgroup cgroup rw,memory"
)
IN_V1_GROUPS = "5:cpuset:/other\n4:memory:/job/step\n3:cpu,cpuacct:/job/step\n0::/"


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    """Puts the process in made-up control groups, on a machine with 64 CPUs and 64 GB free."""

    def forget():
        cgroups.cpu_quota.cache_clear()
        cgroups._memory_files.cache_clear()

    def write(mounts, membership, files, root="/"):
        mounts = "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts.format(root=root, top=tmp_path)
        for name, text in (files | {"self/mountinfo": mounts, "self/cgroup": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        forget()

    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path / "self")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64_000 * MB))
    forget()
    yield write
    forget()


def test_a_system_without_control_groups_has_no_limits(pretend):
    assert (free_bytes(), thread_count(None)) == (64_000 * MB, 64)


def test_nested_groups_of_version_2(pretend):
    files = {
        "job/memory.max": 900 * MB,
        "job/memory.current": 800 * MB,
        "job/memory.stat": f"anon {500 * MB}\nactive_file {100 * MB}\ninactive_file {200 * MB}",
        "job/cpu.max": "250000 100000",
        "job/step/memory.max": "max",
        "job/step/memory.current": 50 * MB,
        "job/step/cpu.max": "max 100000",
        "other/memory.max": MB,
    }
    pretend(V2, "0::/job/step", files)
    assert (free_bytes(), thread_count(None), thread_count(7)) == (400 * MB, 3, 7)
    pretend(V2, "0::/job/step", {"job/step/memory.high": 350 * MB, "job/step/cpu.max": "10 100"})
    assert (free_bytes(), thread_count(None)) == (300 * MB, 1)
    pretend(V2, "0::/job/step", {"job/memory.current": 1300 * MB})
    assert free_bytes() == 0


@pytest.mark.parametrize(("root", "job"), [("/", "job"), ("/job", ".")], ids=["host", "container"])
def test_nested_groups_of_version_1(pretend, root, job):
    files = {
        f"memory/{job}/memory.limit_in_bytes": 9223372036854771712,
        f"memory/{job}/step/memory.limit_in_bytes": 900 * MB,
        f"memory/{job}/step/memory.usage_in_bytes": 800 * MB,
        f"memory/{job}/step/memory.stat": f"inactive_file 5\ntotal_inactive_file {200 * MB}",
        f"cpu,cpuacct/{job}/cpu.cfs_quota_us": 200_000,
        f"cpu,cpuacct/{job}/cpu.cfs_period_us": 50_000,
        f"cpu,cpuacct/{job}/step/cpu.cfs_quota_us": -1,
        f"cpu,cpuacct/{job}/step/cpu.cfs_period_us": 100_000,
    }
    pretend(V1, IN_V1_GROUPS, files, root)
    assert (free_bytes(), thread_count(None)) == (300 * MB, 4)


def test_a_quota_above_the_number_of_cpus_adds_no_threads(pretend):
    pretend(V2, "0::/", {"cpu.max": "9000 100"})
    assert thread_count(None) == 64


@pytest.mark.parametrize(("kind", "left"), [("DATA", 3000 * MB), ("AS", 1000 * MB)])
def test_a_read_only_map_counts_as_address_space_but_not_as_data(
    pretend, monkeypatch, tmp_path, kind, left
):
    with open("/proc/self/status") as status:
        field = "VmData:" if kind == "DATA" else "VmSize:"
        used = next(int(line.split()[1]) * 1024 for line in status if line.startswith(field))
    limits = {getattr(resource, f"RLIMIT_{kind}"): used + 3000 * MB}
    monkeypatch.setattr(
        resource, "getrlimit", lambda k: [limits.get(k, resource.RLIM_INFINITY)] * 2
    )
    with open(tmp_path / "hole", "w+b") as file:
        file.truncate(2000 * MB)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ):
            assert free_bytes() == pytest.approx(left, abs=100 * MB)


def test_a_task_s_budget_is_its_share_of_its_worker_s_memory(pretend):
    limit = 2 * psutil.Process().memory_info().rss + 1000 * MB
    options = {"processes": False, "n_workers": 1, "threads_per_worker": 2}
    with Client(memory_limit=limit, dashboard_address="localhost:0", **options) as client:
        in_task = client.submit(budget, None).result()
        left = 0.95 * limit - psutil.Process().memory_info().rss
        assert in_task == pytest.approx(left / 4 / 2, rel=0.1)
        assert budget(None) == 16_000 * MB

        # Dask warns of a large task, and to silence that would change the filters of every thread.
        large = np.arange(3_000_000)
        with warnings.catch_warnings(record=True, action="always") as caught:
            picked = list(distribute(client, np.take, large, [5, 1_500_000, 2_999_999]))
        assert picked == [5, 1_500_000, 2_999_999]
        assert not [each for each in caught if "large graph" in str(each.message)]


def test_dealing_shards_leaves_the_warning_filters_alone(tmp_path, monkeypatch):
    """A filter that one of a worker's threads sets and restores can stay for good."""
    (tmp_path / "parts").mkdir()
    for name, stars in {"a": [5, None], "b": [None, None], "c": [1, 2]}.items():
        part = pl.DataFrame(
            {"user": name, "item": [1, 2], "rating": pl.Series(stars, dtype=pl.Int8)}
        )
        part.write_parquet(tmp_path / "parts" / f"{name}.parquet")
    filters_in_use = []

    def read(*arguments, **options):
        filters_in_use.append(list(warnings.filters))
        return read_rows(*arguments, **options)

    monkeypatch.setattr("ptree_cf.sharded.build.read_rows", read)
    with pytest.warns(UserWarning, match="left out 3 of 6 rows with an empty rating") as caught:
        sharded = cf.shard_ratings(tmp_path / "parts", tmp_path / "shards")
    assert (len(sharded), len(caught)) == (3, 1)
    assert [filters[0][0] for filters in filters_in_use] == ["always"] * 3


def on_a_new_thread(call, **arguments):
    """threadpoolctl ignores other threads for as long as the one that set a limit lives."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call, **arguments).result()


def test_overlapping_ease_fits_leave_blas_as_it_was():
    """The first fit to invert is the first to end, and the second has the chance to overlap."""
    ratings = cf.Ratings(*cf.datasets.netflix_like(200, 30))
    blas = ThreadpoolController().select(user_api="blas")
    first_in, second_in, first_out = (threading.Event() for _ in range(3))
    seen = []

    def blas_threads():
        return {library["num_threads"] for library in blas.info()}

    def fit(arrived, go_on, patience):
        def pause(stage, share_done):
            if stage == "inverting" and share_done:
                arrived.set()
                go_on.wait(patience)
                seen.append(blas_threads())

        with ptree.watch_progress(pause):
            cf.EASE().fit(ratings)

    limit = on_a_new_thread(blas.limit, limits=3)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(fit, first_in, second_in, 0.3)
        first_in.wait(60)
        second = pool.submit(fit, second_in, first_out, 60)
        first.result()
        first_out.set()
        second.result()
    seen.append(blas_threads())
    on_a_new_thread(limit.restore_original_limits)
    assert seen == [{1}, {1}, {3}]


@pytest.mark.parametrize("start", [["-m", "ptree"], ["-mptree_cf"], ["ptree-cf"]])
def test_a_bad_kernel_set_is_one_line_in_the_commands(tmp_path, start):
    (tmp_path / "ptree-cf").write_text("from ptree_cf.cli import main\nmain()\n")
    done = subprocess.run(
        [sys.executable, *start, "--help"],
        cwd=tmp_path,
        env=os.environ | {"PTREE_ISA": "mmx"},
        capture_output=True,
        text=True,
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.startswith("Error: the kernel set (PTREE_ISA) must be one of portable")
