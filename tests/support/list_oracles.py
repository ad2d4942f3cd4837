"""Checks of a model's recommendations against the dense oracles in `support.dense`."""

import numpy as np

# A new user's ratings of items of `support.generated.generate`, some of them off its scale.
HISTORY = {0: 4.25, 14: 1, 21: 5, 35: 2.5, 70: 3, 91: 0.5, 140: 4}
NEW_USER = -1


def assert_recommends_best(model, dense, scores, min_raters=2, n=10, tolerance=1e-9):
    """Check that every user gets their `n` best unrated items, with the right scores.

    `scores` has a row for each user and a column for each item. NaN marks an item that is not a
    candidate. The popular items that fill a short list are not checked.
    """
    scores = np.where(dense.rated | (dense.rated.sum(axis=0) < min_raters), np.nan, scores)
    found = model.recommend(n=n)
    found = found.filter(found["fallback"].is_null())
    assert len(found) > 0
    users, items = dense.users.searchsorted(found["user"]), dense.items.searchsorted(found["item"])
    best = -np.sort(-scores, axis=1)[:, :n]
    np.testing.assert_allclose(found["score"], best[~np.isnan(best)], atol=tolerance)
    np.testing.assert_allclose(found["score"], scores[users, items], atol=tolerance)


def new_user_predictions(model, dense):
    """Return the model's unclipped prediction for each item, for a new user with `HISTORY`."""
    table = model.recommend(history=HISTORY, n=10**6, rank_by="rating", include_seen=True)
    assert table["item"].sort().to_list() == dense.items.tolist()
    return table.sort("item")["score"]


def with_new_user(dense):
    """Give an oracle a last row, for `NEW_USER` with `HISTORY`, without fitting it again."""
    row = np.array([HISTORY.get(item, np.nan) for item in dense.items])
    bias = np.nansum(row - dense.mean - dense.b_i) / (3 + len(HISTORY))
    dense.users = np.append(dense.users, NEW_USER)
    dense.b_u = np.append(dense.b_u, bias)
    dense.r = np.vstack([dense.r, np.nan_to_num(row)])
    dense.rated = np.vstack([dense.rated, row > 0])
    return dense


def nearest_only(dense, k=100):
    """The similarities, with zeros for all but each item's `k` nearest neighbours."""
    s = dense.s.astype(float)
    np.fill_diagonal(s, 0)
    np.put_along_axis(s, np.argsort(-s, axis=1, kind="stable")[:, k:], 0, axis=1)
    return s.clip(0)


def liked(dense):
    middle = (dense.lowest + dense.highest) / 2
    return dense.rated & (dense.r >= min(middle, np.median(dense.r[dense.rated])))
