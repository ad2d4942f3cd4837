"""Ratings that are too many for one process, kept as a folder of shards and worked on by Dask.

A *shard* is an ordinary saved `Ratings` that holds all the ratings of some of the users.

- `inputs` finds Parquet files, and `build` writes the shards from them.
- `ratings` opens the shards, and has the public calls. It also writes each shard's lists.
- `neighbors`, `weights` and `deviations` work on pairs of items. Their tasks each gather a subset
  of the items from all the shards, as `ptree.pairwise.sharded` describes. `_merging` joins the
  tasks' lists, and `_differences` lists the pairs that have a deviation.
- `likes` finds which ratings count as liking an item.
"""

from ptree_cf.sharded.build import shard_ratings
from ptree_cf.sharded.ratings import ShardedRatings

__all__ = ["ShardedRatings", "shard_ratings"]
