"""Compares the example reducer's answer with one worked out from the table of all pairs."""

import numpy as np
from best_match import best_matches

import ptree

N_ROWS, N_COLUMNS = 2000, 700

rng = np.random.default_rng(0)
densities = rng.permutation(np.geomspace(0.5, 0.1 / N_ROWS, N_COLUMNS))
present = rng.random((N_COLUMNS, N_ROWS)) < densities[:, None]
starts = np.append(0, present.sum(axis=1).cumsum())
rows = present.nonzero()[1]
columns = ptree.ColumnSet(starts, rows, rng.integers(-2, 6, len(rows)), N_ROWS)

table = ptree.PairSums(columns).table()
is_candidate = (table.n > 0) & ~np.eye(N_COLUMNS, dtype=bool)
products = np.where(is_candidate, table.xy, -np.inf)
best = columns.by_popularity[products[:, columns.by_popularity].argmax(axis=1)]
np.testing.assert_array_equal(best_matches(columns), np.where(is_candidate.any(axis=1), best, -1))
print(f"The example reducer agrees with PairSums.table on {N_COLUMNS} columns")
