"""Ratings that no process holds whole: a folder of shards by user, worked on by a Dask cluster."""

from ptree_cf.sharded.building import shard_ratings
from ptree_cf.sharded.store import ShardedRatings

__all__ = ["ShardedRatings", "shard_ratings"]
