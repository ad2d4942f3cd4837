"""Closed k-NN, from Khan, Ding and Perrizo (2002)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ptree._util.arrays import Array
from ptree._util.optional import require_extra
from ptree._util.validation import check_whole
from ptree.encoding.encodings import Numbers, code_numbers
from ptree.encoding.fixed_point import as_printed
from ptree.mining._knn_index import METRICS, Index
from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run, thread_count
from ptree.table.table import Table
from ptree.tree._ptree import PTree

with require_extra("mining"):
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

_MOST_DECIMALS = 6
_LARGEST, _LARGEST_WHOLE = 1e150, 2**52
_TASK_POINTS, _TASK_DISTANCES = 8192, 1 << 29


class ClosedKNNClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The vote of the k nearest training rows, and of all that tie with the k-th.

    metric: "euclidean", "manhattan", "chebyshev" or "hobbit". The last is the most low bits that
        have to be dropped for a band of two rows to agree, and takes whole numbers from 0.
    threads: by default, the CPUs that the process may use.

    A tied vote goes to the class with the smaller summed distance, and then to the first class.
    """

    def __init__(self, k: int = 5, metric: str = "euclidean", threads: int | None = None) -> None:
        self.k, self.metric, self.threads = k, metric, threads

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self._settings()
        rows, labels = validate_data(self, _as_frame(X), y, dtype="numeric")
        check_classification_targets(labels)
        self.classes_, self._labels = np.unique(labels, return_inverse=True)
        self._decimals = 0 if self.metric == "hobbit" else _decimals_of(rows)
        self._rows = self._as_points(rows)
        self._plant()
        return self

    def predict(self, X: ArrayLike) -> Array:
        winners, _ = self._vote(X, with_counts=False)
        classes: Array = self.classes_[winners]
        return classes

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each class's share of the neighbourhood. In a tie, the winner's is one bit higher."""
        winners, shares = self._vote(X, with_counts=True)
        assert shares is not None
        shares /= shares.sum(axis=1, keepdims=True)
        tied = np.flatnonzero(shares.argmax(axis=1) != winners)
        shares[tied, winners[tied]] = np.nextafter(shares[tied, winners[tied]], 1)
        return shares

    def neighborhood(self, x: ArrayLike) -> PTree:
        """The closed neighbourhood of one point, as a tree over the training rows."""
        check_is_fitted(self)
        point = np.asarray(x).reshape(1, -1)
        if point.size != self.n_features_in_ or not np.isfinite(point).all():
            raise ValueError(f"x must be one point of {self.n_features_in_} finite numbers")
        k, metric = self._settings()
        rows = self._index.neighbors(self._as_points(point)[0], min(k, len(self._rows)), metric)
        return PTree.from_indices(rows, len(self._rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.metric == "hobbit"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_index"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_rows" in state:
            self._plant()

    def _plant(self) -> None:
        self._index = Index(self._rows)
        self._ordered_labels = self._labels[self._index.order].astype(np.int32)

    def _settings(self) -> tuple[int, int]:
        if not isinstance(self.metric, str) or self.metric not in METRICS:
            raise ValueError(f"metric must be one of {', '.join(METRICS)}, not {self.metric!r}")
        thread_count(self.threads)
        return check_whole(self.k, "k", 1), METRICS[self.metric]

    def _as_points(self, rows: Array) -> Array:
        """Decimals become whole numbers, so that distances that tie on paper tie here."""
        if self._decimals and rows.dtype in (np.float16, np.float32):
            rows = as_printed(rows.ravel(), self._decimals).reshape(rows.shape)
        points = np.array(rows, np.float64, order="C")
        if self._decimals:
            scaled = points * 10.0**self._decimals
            points = np.where(
                scaled.round() / 10.0**self._decimals == points, scaled.round(), scaled
            )
        if self.metric == "hobbit":
            if (points < 0).any():
                raise ValueError("Negative values in data: hobbit takes whole numbers from 0")
            if (points >= _LARGEST_WHOLE).any() or (rows.dtype.kind == "f" and (points % 1).any()):
                raise ValueError("hobbit takes whole numbers below 2^52: scale and round them")
        elif rows.itemsize >= 8:
            limit = _LARGEST if rows.dtype.kind == "f" else 2 * _LARGEST_WHOLE
            if np.abs(points).max() > limit:
                raise ValueError(f"values of this type must lie within ±{limit:g}: rescale them")
        return points

    def _vote(self, X: ArrayLike, with_counts: bool) -> tuple[Array, Array | None]:
        check_is_fitted(self)
        rows, (k, metric) = (
            validate_data(self, _as_frame(X), dtype="numeric", reset=False),
            self._settings(),
        )
        terms = min(k, len(self._rows)), metric, self._ordered_labels, len(self.classes_)
        winners = np.empty(len(rows), np.int32)
        counts = np.zeros((len(rows), len(self.classes_))) if with_counts else None

        def work(part: slice) -> int:
            own_counts = None if counts is None else counts[part]
            self._index.vote(self._as_points(rows[part]), *terms, winners[part], own_counts)
            return int(part.stop - part.start)

        size = min(_TASK_POINTS, 1 + _TASK_DISTANCES // self._rows.size, 256 + len(rows) // 16)
        progress = Progress("classifying", len(rows))
        for done in run(work, chunks(len(rows), size), self.threads):
            progress.advance(done)
        return winners, counts


def _as_frame(rows: Any) -> Any:
    return rows.rows() if isinstance(rows, Table) else rows


def _decimals_of(rows: Array) -> int:
    """The fewest decimals that write every value, or 0 if that takes many."""
    if rows.dtype.kind != "f":
        return 0
    coding, _ = code_numbers(rows.ravel())
    decimals = coding.grid.decimals if isinstance(coding, Numbers) else 0
    return decimals if decimals <= _MOST_DECIMALS else 0
