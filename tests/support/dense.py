"""Oracles for the neighbourhood models: the formulas of docs/methods.md on a dense NumPy matrix.

The short names are those of the formulas. `r` has the ratings, with a row for each user, and `b_u`
and `b_i` have the biases. `n` has the co-supports of pairs of items, and `s` their similarities.
"""

import numpy as np


class DenseKNN:
    def __init__(self, users, items, values, similarity="baseline", correction="shrink"):
        self.users, rows = np.unique(users, return_inverse=True)
        self.items, columns = np.unique(items, return_inverse=True)
        self.rated = np.zeros((len(self.users), len(self.items)), bool)
        self.rated[rows, columns] = True
        self.r = np.zeros(self.rated.shape)
        self.r[rows, columns] = values
        self.lowest, self.highest = float(np.min(values)), float(np.max(values))
        self.mean = np.mean(values, dtype=float)
        self.item_means = self.r.sum(0) / self.rated.sum(0)

        self.b_u, self.b_i = np.zeros(len(self.users)), np.zeros(len(self.items))
        for _ in range(10):
            excess = (self.r - self.mean - self.b_u[:, None]) * self.rated
            self.b_i = excess.sum(0) / (3 + self.rated.sum(0))
            excess = (self.r - self.mean - self.b_i) * self.rated
            self.b_u = excess.sum(1) / (3 + self.rated.sum(1))

        with np.errstate(all="ignore"):
            self.n = self.sums(self.r)[0]
            s = self.measure(similarity) * self.factor(correction)
        self.s = np.where(np.isfinite(s) & (self.n > 0), s, 0).astype(np.float32)

    def sums(self, values):
        """n, Σx, Σy, Σx², Σy² and Σxy of every pair of items, over the users who rated both."""
        p, v = self.rated.astype(float), values * self.rated
        x, xx = v.T @ p, (v * v).T @ p
        return p.T @ p, x, x.T, xx, xx.T, v.T @ v

    def measure(self, name):
        if callable(name):
            return name(*self.sums(self.r))
        if name == "cooccurrence":
            return self.n / (np.sqrt(np.outer(self.n.diagonal(), self.n.diagonal())) + 20)
        # The library counts ratings in integer units, and rounds each offset to a whole unit.
        per_point = next(10**d for d in range(7) if np.array_equal(self.r.round(d), self.r))
        while 0 < round((self.highest - self.lowest) * per_point) < 1024:
            per_point *= 2
        units = np.rint(self.r * per_point)
        if name == "pearson":
            n, x, y, xx, yy, xy = self.sums(units)
            return (n * xy - x * y) / np.sqrt((n * xx - x * x) * (n * yy - y * y))
        user_means = units.sum(1) / self.rated.sum(1)
        by_user, by_item = {
            "cosine": (0 * user_means, 0),
            "adjusted_cosine": (user_means, 0),
            "combined": (user_means, (self.item_means - self.mean) * per_point),
            "baseline": (self.b_u * per_point, (self.mean + self.b_i) * per_point),
        }[name]
        _, _, _, xx, yy, xy = self.sums(units - np.rint(by_user)[:, None] - np.rint(by_item))
        return xy / np.sqrt(xx * yy)

    def factor(self, correction):
        n, _, _, xx, yy, xy = self.sums(self.r)
        if correction == "agreement":
            worst = (self.highest - self.lowest) ** 2 or 1
            return np.log(np.maximum((n - (xx + yy - 2 * xy) / worst).round(11), 1))
        return {None: 1, "log": np.log(n), "shrink": (n - 1) / (n + 99)}[correction]

    def predict(self, users, items, k=40, effects="baseline", damping=0.2, closed=True):
        """Unclipped predictions, and how many neighbours each had."""
        user_index = {user: index for index, user in enumerate(self.users)}
        item_index = {item: index for index, item in enumerate(self.items)}
        by_item = {None: 0 * self.b_i, "item": self.item_means - self.mean, "baseline": self.b_i}
        results = []
        for u, i in zip(map(user_index.get, users), map(item_index.get, items), strict=True):
            base = self.mean + (self.b_u[u] if effects == "baseline" and u is not None else 0)
            near = [] if u is None or i is None else self.neighbors(u, i, k, closed)
            if len(near) == 0:
                results.append((base + (0 if i is None else by_item[effects or "item"][i]), 0))
                continue
            e, s = base + by_item[effects], self.s[i, near].astype(float)
            results.append(
                (e[i] + s @ (self.r[u, near] - e[near]) / (damping + s.sum()), len(near))
            )
        return np.array(results).T

    def neighbors(self, u, i, k, closed):
        near = np.flatnonzero(self.rated[u] & (self.s[i] > 0) & (np.arange(len(self.items)) != i))
        near = near[np.argsort(-self.s[i, near], kind="stable")]
        if closed and len(near) > k:
            return near[self.s[i, near] >= self.s[i, near[k - 1]]]
        return near[:k]

    def nearest(self, i, n):
        """The (item, neighbor, similarity, support) of the `n` items most similar to item `i`."""
        order = [j for j in np.argsort(-self.s[i], kind="stable") if j != i and self.s[i, j] > 0]
        return [(self.items[i], self.items[j], self.s[i, j], self.n[i, j]) for j in order[:n]]


class DenseSlopeOne(DenseKNN):
    def predict(self, users, items, scheme="weighted", learned=None):
        """Unclipped predictions, and how many terms each had.

        The deviations come only from the users before row `learned`, which leaves out a new user.
        """
        poles = [self.rated]
        if scheme == "bipolar":
            units = np.rint(self.r * 1e6)
            excess = units * self.rated.sum(1, keepdims=True) - units.sum(1, keepdims=True)
            poles = [self.rated & (excess > 0), self.rated & (excess < 0)]
        totals, weights, terms = np.zeros((3, *self.r.shape))
        for rated in poles:
            p, r = rated.astype(float), self.r * rated
            n = p[:learned].T @ p[:learned] * (1 - np.eye(len(self.items)))
            sums = r[:learned].T @ p[:learned]
            deviations = (sums - sums.T) / n.clip(1)
            w = n.clip(0, 1) if scheme == "basic" else n
            totals += r @ w.T + p @ (w * deviations).T
            weights += p @ w.T
            terms += p @ n.clip(0, 1).T
        user_index = {user: index for index, user in enumerate(self.users)}
        item_index = {item: index for index, item in enumerate(self.items)}
        results = []
        for u, i in zip(map(user_index.get, users), map(item_index.get, items), strict=True):
            if u is not None and i is not None and terms[u, i]:
                results.append((totals[u, i] / weights[u, i], terms[u, i]))
            else:
                biases = (0 if u is None else self.b_u[u]) + (0 if i is None else self.b_i[i])
                results.append((self.mean + biases, 0))
        return np.array(results).T
