"""Neighbour weights that are learned by a ridge regression of each item on its nearest.

- `weights` sets the penalties, runs the regressions on threads and joins their results.
- `gram` decodes the trees and decides what to cache. `_gram` then computes any part of the Gram
  matrix, which holds the weighted co-supports.
- `_regression` chooses an item's neighbours, and solves for their weights.
- `in_parts` does the same in independent tasks, for ratings in shards.

Items are numbered by their popularity index.
"""

from ptree_cf.similarity.ridge.weights import learn_sparse_weights

__all__ = ["learn_sparse_weights"]
