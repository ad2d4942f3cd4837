"""Ratings that no process holds whole: a folder of shards by user, worked on by a Dask cluster."""

from ptree_cf.sharded.build import shard_ratings
from ptree_cf.sharded.ratings import ShardedRatings

__all__ = ["ShardedRatings", "shard_ratings"]
