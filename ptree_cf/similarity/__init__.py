"""Similarities between items, and each item's nearest neighbours.

The modules speak of items, which are the columns of a `ColumnSet`, and of the users who rated
them. `UserKNN` passes in the transposed ratings, so that its users take the part of items.

    the engine's pair sums --> a formula --+--> a table of all pairs
                                           +--> each item's nearest neighbours

- `measures` centres the ratings and chooses a formula. `_measures` applies it to the pair sums as
  the engine produces them.
- `pair_cache` keeps a value for each pair of items within a memory budget, and `_pair_lookup` reads
  those values from native code. Slope One uses both for its deviations.
- `_top_k` collects the nearest neighbours from many threads, and `_one_row` ranks one item's.
- `_factor_search` finds the nearest by the cosine of factors, which needs no pair sums.
- `neighbors` joins these into `SimilarityMatrix`, which is what the models use.
- `ridge` learns the neighbours' weights by regression, instead of taking them from a formula.

Two numberings of the items meet here. `item` is an index into the sorted ids, and `pop_index` is a
popularity index, where 0 is the item with the most raters.
"""
