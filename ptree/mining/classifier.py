"""The closed k-NN classifier of Khan, Ding and Perrizo (2002), as a scikit-learn estimator.

The predictions follow the paper's definition, but the search does not use its P-trees. It runs on
the index in `_knn_index`: a k-d tree that is searched for many points at once.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ptree._util.arrays import Array
from ptree._util.optional import require_extra
from ptree._util.validation import check_whole
from ptree.encoding.encodings import Numbers, encode_numbers
from ptree.encoding.fixed_point import as_printed
from ptree.mining._knn_index import METRICS, POINTS_PER_BATCH, KNNIndex
from ptree.parallel.chunking import chunks
from ptree.parallel.fork import convertible
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run, run_all, thread_count
from ptree.table.table import Table
from ptree.tree._ptree import PTree

with require_extra("mining"):
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

_MAX_DECIMALS = 6
_MAX_FLOAT = 1e150  # Squared distances between larger values could overflow.
_MAX_INTEGER = 2**53  # A float64 holds every integer up to this exactly.
_HOBBIT_LIMIT = 2**52  # The kernel reads an integer's bits from the mantissa of a float64.

# The points to classify are split into tasks: enough to balance the threads, and each short enough
# to keep the progress bar and Ctrl-C responsive even if the index rules out no row.
_TARGET_TASKS = 16
_BASE_TASK_POINTS = 256
_MAX_TASK_POINTS = 32_768
_MAX_TASK_DIFFERENCES = 1 << 29


class ClosedKNNClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A k-nearest-neighbours classifier in which every row that ties with the k-th also votes.

    Such a neighbourhood is called *closed*. It makes the predictions independent of the order of
    the training rows. A tied vote goes to the class with the smaller sum of distances, and then to
    the first class. The search is exact. This class needs the `mining` extra.

    Args:
        k: The number of neighbours that vote, not counting ties.
        metric: `"euclidean"`, `"manhattan"`, `"chebyshev"` or `"hobbit"`. The HOBBit distance is
            the number of low bits that must be dropped for two rows to agree in every column. It
            takes non-negative integers only.
        threads: The number of threads. The default is all the CPUs that the process may use.

    Attributes:
        classes_ (Array): The distinct training labels, sorted ascending.

    Examples:
        >>> rows, labels = [[0, 0], [0, 2], [2, 0], [9, 9]], ["a", "b", "b", "c"]
        >>> model = ptree.mining.ClosedKNNClassifier(k=2).fit(rows, labels)
        >>> model.predict([[0, 0]]).tolist()  # both rows of "b" tie for second place, and vote
        ['b']
    """

    def __init__(self, k: int = 5, metric: str = "euclidean", threads: int | None = None) -> None:
        self.k, self.metric, self.threads = k, metric, threads

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index the training rows.

        Args:
            X: The training rows: a 2-D array, a data frame or a `Table` of finite numbers.
            y: The class of each row.

        Returns:
            This classifier.

        Raises:
            ValueError: If an option is invalid, or a value is missing or does not suit the metric.

        Examples:
            >>> model = ptree.mining.ClosedKNNClassifier(k=1).fit([[0], [5]], ["low", "high"])
            >>> model.classes_.tolist()
            ['high', 'low']
        """
        self._checked_options()
        rows, labels = validate_data(self, _as_frame(X), y, dtype="numeric")
        check_classification_targets(labels)
        self.classes_, self._labels = np.unique(labels, return_inverse=True)
        self._decimals = 0 if self.metric == "hobbit" else _count_decimals(rows)
        self._rows = self._as_points(rows)
        self._build_index()
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Predict the class of each row.

        Args:
            X: The rows to classify, with the same columns as the training rows.

        Returns:
            An array with one class for each row.

        Examples:
            >>> model = ptree.mining.ClosedKNNClassifier(k=1).fit([[0], [5]], ["low", "high"])
            >>> model.predict([[1], [4]]).tolist()
            ['low', 'high']
        """
        winners, _ = self._vote(X, with_counts=False)
        classes: Array = self.classes_[winners]
        return classes

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return each class's share of the votes in each row's neighbourhood.

        If the vote is tied, the winner's share may be raised to the next float, so that `argmax`
        always agrees with `predict`.

        Args:
            X: The rows to classify, with the same columns as the training rows.

        Returns:
            An array with a row for each row of `X`, and a column for each of `classes_`.

        Examples:
            >>> model = ptree.mining.ClosedKNNClassifier(k=4)
            >>> model.fit([[0], [1], [2], [3]], list("aaab")).predict_proba([[0]]).tolist()
            [[0.75, 0.25]]
        """
        winners, shares = self._vote(X, with_counts=True)
        assert shares is not None
        shares /= shares.sum(axis=1, keepdims=True)
        tied = np.flatnonzero(shares.argmax(axis=1) != winners)
        shares[tied, winners[tied]] = np.nextafter(shares[tied, winners[tied]], 1)
        return shares

    def neighborhood(self, x: ArrayLike) -> PTree:
        """Find the training rows that would vote on one point.

        Args:
            x: The point, with one number for each column.

        Returns:
            A tree with one bit for each training row, which is set for the rows that vote.

        Examples:
            >>> model = ptree.mining.ClosedKNNClassifier(k=1).fit([[0], [2], [9]], list("abc"))
            >>> model.neighborhood([1]).to_indices().tolist()
            [0, 1]
        """
        check_is_fitted(self)
        point = np.asarray(x).reshape(1, -1)
        if point.size != self.n_features_in_ or not np.isfinite(point).all():
            raise ValueError(f"x must be one point of {self.n_features_in_} finite numbers")
        k, metric = self._checked_options()
        rows = self._index.neighbors(self._as_points(point)[0], min(k, len(self._rows)), metric)
        return PTree.from_indices(rows, len(self._rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.metric == "hobbit"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # The native index cannot be pickled, so `__setstate__` builds it again from the rows.
        return {name: value for name, value in super().__getstate__().items() if name != "_index"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_rows" in state:
            self._build_index()

    def _build_index(self) -> None:
        self._index = KNNIndex(self._rows)
        self._ordered_labels = self._labels[self._index.order].astype(np.int32)

    def _checked_options(self) -> tuple[int, int]:
        if not isinstance(self.metric, str) or self.metric not in METRICS:
            raise ValueError(f"metric must be one of {', '.join(METRICS)}, not {self.metric!r}")
        thread_count(self.threads)
        return check_whole(self.k, "k", 1), METRICS[self.metric]

    def _as_points(self, rows: Array) -> Array:
        """Check the rows and convert them to float64.

        Decimals are scaled to integers, so that rounding cannot break a tie: as floats, 0.3 - 0.2
        and 0.2 - 0.1 differ.
        """
        if self._decimals and rows.dtype in (np.float16, np.float32):
            rows = as_printed(rows.ravel(), self._decimals).reshape(rows.shape)
        points = np.array(rows, np.float64, order="C")
        if self._decimals:
            scaled = points * 10.0**self._decimals
            rounded = scaled.round()
            points = np.where(rounded / 10.0**self._decimals == points, rounded, scaled)
        if self.metric == "hobbit":
            if (points < 0).any():
                raise ValueError("Negative values in data: hobbit takes whole numbers from 0")
            if (points >= _HOBBIT_LIMIT).any() or (rows.dtype.kind == "f" and (points % 1).any()):
                raise ValueError("hobbit takes whole numbers below 2^52: scale and round them")
        elif rows.itemsize >= 8:
            limit = _MAX_FLOAT if rows.dtype.kind == "f" else _MAX_INTEGER
            if np.abs(points).max() > limit:
                raise ValueError(f"values of this type must lie within ±{limit:g}: rescale them")
        return points

    def _vote(self, X: ArrayLike, with_counts: bool) -> tuple[Array, Array | None]:
        """Return each row's winning class index and, if asked, its votes for every class."""
        check_is_fitted(self)
        rows = validate_data(self, _as_frame(X), dtype="numeric", order="C", reset=False)
        k, metric = self._checked_options()
        k = min(k, len(self._rows))
        labels, n_classes = self._ordered_labels, len(self.classes_)
        winners = np.empty(len(rows), np.int32)
        counts = np.zeros((len(rows), n_classes)) if with_counts else None
        order = self._nearby_order(rows)

        def vote_on(part: slice) -> int:
            chosen = order[part]
            points = self._as_points(rows.take(chosen, axis=0))
            part_winners = np.empty(len(points), np.int32)
            part_counts = None if counts is None else np.zeros((len(points), n_classes))
            self._index.vote(points, k, metric, labels, n_classes, part_winners, part_counts)
            winners[chosen] = part_winners
            if counts is not None:
                counts[chosen] = part_counts
            return len(points)

        task_points = min(
            _BASE_TASK_POINTS + len(rows) // _TARGET_TASKS,
            _MAX_TASK_POINTS,
            1 + _MAX_TASK_DIFFERENCES // self._rows.size,
        )
        task_points += -task_points % POINTS_PER_BATCH  # Part of a batch takes as long as a whole.
        progress = Progress("classifying", len(rows))
        for done in run(vote_on, chunks(len(rows), task_points), self.threads):
            progress.advance(done)
        return winners, counts

    def _nearby_order(self, rows: Array) -> Array:
        """Order the rows so that neighbours in the list lie close together, as the search wants."""
        cells = np.empty(len(rows), np.uint16)

        def locate(part: slice) -> None:
            self._index.cells_of(self._as_points(rows[part]), cells[part])

        run_all(locate, chunks(len(rows), _MAX_TASK_POINTS), self.threads)
        return cells.argsort(kind="stable")


def _as_frame(rows: Any) -> Any:
    return convertible(rows.rows() if isinstance(rows, Table) else rows)


def _count_decimals(rows: Array) -> int:
    """The fewest decimal places that write every value exactly, or 0 if too many are needed."""
    if rows.dtype.kind != "f":
        return 0
    coding, _ = encode_numbers(rows.ravel())
    decimals = coding.grid.decimals if isinstance(coding, Numbers) else 0
    return decimals if decimals <= _MAX_DECIMALS else 0
