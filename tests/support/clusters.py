"""A cluster of two worker processes on loopback, and killing one of them."""

import os
import signal
from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster

import ptree

WORKER_BYTES = 650_000_000
OPTIONS = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}


@contextmanager
def two_workers():
    with (
        # Give up soon on a worker that a test has killed.
        dask.config.set({"distributed.comm.timeouts.connect": "8s"}),
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit=WORKER_BYTES, **OPTIONS
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


def wait_for_two_workers(client):
    """On a busy machine Dask may fail to restart a killed worker, and then another is added."""
    try:
        client.wait_for_workers(2, timeout=30)
    except TimeoutError:
        client.cluster.scale(len(client.cluster.worker_spec) + 1)
        client.wait_for_workers(2, timeout=120)


@contextmanager
def kill_once(client, stage):
    """Kill a worker midway through a stage of the block's work, which must end in two minutes."""
    wait_for_two_workers(client)
    victim, killed = min(client.run(os.getpid).values()), []

    def kill(now, share):
        if now == stage and 0 < share < 1 and not killed:
            killed.append(os.kill(victim, signal.SIGKILL))

    with time_limit(120), ptree.watch_progress(kill):
        yield
    assert killed


@contextmanager
def time_limit(seconds):
    def give_up(*_):
        raise AssertionError(f"the cluster did not finish in {seconds} s")

    previous = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous)
