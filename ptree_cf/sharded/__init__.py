"""Ratings that are too many for one process, kept as a folder of shards and worked on by Dask.

A *shard* is an ordinary saved `Ratings` that holds all the ratings of some of the users. `build`
writes the shards from Parquet files. `ratings` opens them, and computes item similarities and Slope
One's deviations by adding up the shards' pair sums, which `ptree.pairwise.sharded` does exactly.
"""

from ptree_cf.sharded.build import shard_ratings
from ptree_cf.sharded.ratings import ShardedRatings

__all__ = ["ShardedRatings", "shard_ratings"]
