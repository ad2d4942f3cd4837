"""`ShardedRatings`: a folder of shards, and the models, lists and tables that are made from it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from fnmatch import fnmatch
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from ptree import Column, ColumnSet, PTree
from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.encoding.fixed_point import Grid
from ptree.pairwise.sharded import Shard, ShardedColumns
from ptree.parallel import dask
from ptree.parallel.fork import check_polars_threads
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.storage.remote import (
    Location,
    Remote,
    StorageOptions,
    check_finished,
    fetched,
    locate,
    names_in,
    output_folder,
    publishing,
)
from ptree.tree._forest import Forest
from ptree_cf.data.id_index import IdIndex
from ptree_cf.data.ratings import Ratings, count_rows
from ptree_cf.models.base import Model, require_model
from ptree_cf.models.ease.sparse import SparseEASE
from ptree_cf.models.item_weights import ItemWeightModel
from ptree_cf.models.knn.from_shards import FittedNeighborLists
from ptree_cf.models.knn.models import ItemKNN
from ptree_cf.models.lists.cluster import Lister
from ptree_cf.models.outline import ItemCounts, RatingsOutline
from ptree_cf.ranking.tables import ROW_BYTES
from ptree_cf.ranking.top_n import IncludeSeen
from ptree_cf.sharded.deviations import write_deviations
from ptree_cf.sharded.likes import like_threshold
from ptree_cf.sharded.neighbors import find_nearest, measures_of
from ptree_cf.sharded.weights import learn_weights

if TYPE_CHECKING:
    import polars as pl

Fittable = TypeVar("Fittable", ItemKNN, SparseEASE)

_LIST_SHARE = 0.5  # of a task's memory, for the lists that it has yet to write


class ShardedRatings:
    """Ratings in a folder of shards that `shard_ratings` wrote, of which none stays in memory.

    The results have the same bits as those of a model fitted to all the ratings in one process,
    except that `SparseEASE`'s weights differ by rounding.

    Args:
        folder: The folder of shards, or its URL.
        client: A Dask client, whose workers must all see the folder. Without one, the tasks run
            one after another in this process.
        storage_options: For a URL, the options of its fsspec file system, for the workers too.

    Attributes:
        paths (list): The shards' files. Each is a saved `Ratings` with some of the users,
            which `ptree_cf.load` opens.
        n_events (int): The number of events, where `len` counts each pair once.

    Raises:
        ValueError: If the folder has no shards, lacks some, or mixes shards of different data.

    Examples:
        >>> frame = pl.DataFrame({"user": [1, 1, 2], "item": ["a", "b", "a"], "rating": [5, 3, 4]})
        >>> frame.write_parquet("reviews.parquet")
        >>> _ = cf.shard_ratings("reviews.parquet", "review-shards", shards=2)
        >>> sharded = cf.ShardedRatings("review-shards")
        >>> len(sharded), sharded.items.tolist(), len(sharded.paths)
        (3, ['a', 'b'], 2)
    """

    def __init__(
        self, folder: PathLike, client: Any = None, *, storage_options: StorageOptions = None
    ) -> None:
        self.client, self._storage_options = client, storage_options
        place = locate(folder, storage_options)
        self.paths = _shard_paths(place if isinstance(place, Remote) else Path(place).resolve())
        summaries = list(dask.distribute(client, _summarize_shard, None, self.paths))
        if len({(each.id_types, each.is_event_log) for each in summaries}) > 1:
            raise ValueError(f"the shards in {place} are not of one set of ratings")
        self.is_event_log, self.id_types = summaries[0].is_event_log, summaries[0].id_types
        self.n_events = sum(each.n_events for each in summaries)
        self.item_ids = reduce(IdIndex.union, (each.item_ids for each in summaries))
        shards = [
            Shard(
                partial(_load_columns, summary.trees, len(summary.user_counts), summary.grid),
                self.item_ids.find(summary.item_ids.values),
                summary.grid,
                summary.item_counts,
                summary.user_counts,
            )
            for summary in summaries
        ]
        self.columns = ShardedColumns(shards, len(self.item_ids), client)

    def __len__(self) -> int:
        return int(self.columns.counts.sum())

    def __repr__(self) -> str:
        rows = ", ".join(f"{count:,} {noun}" for noun, count in count_rows(self).items())
        return (
            f"ShardedRatings({rows}, "
            f"{self.columns.size:,} users, {len(self.items):,} items, {len(self.paths):,} shards)"
        )

    @property
    def items(self) -> Array:
        """The item ids, sorted ascending."""
        return np.asarray(self.item_ids.values)

    def similar_items(self, model: ItemKNN | None = None, n: int = 10) -> pl.DataFrame:
        """Find the most similar items to every item.

        Args:
            model: An `ItemKNN`, fitted or not, whose similarity and correction are used. The
                default is `ItemKNN()`. Every similarity works except `"svd"` and `"bayesian_svd"`.
            n: The number of neighbours for each item.

        Returns:
            The frame that `model.fit(ratings).similar_items(n=n)` gives for all the ratings.

        Examples:
            >>> log = pl.DataFrame({"user": [1, 1, 2, 2], "item": ["tea", "milk", "tea", "milk"]})
            >>> log.write_parquet("orders.parquet")
            >>> sharded = cf.shard_ratings("orders.parquet", "order-shards", shards=2)
            >>> sharded.similar_items(n=1).select("item", "neighbor").rows()
            [('milk', 'tea'), ('tea', 'milk')]
        """
        check_polars_threads()
        model = ItemKNN() if model is None else model
        n = check_whole(n, "n", 1)
        if not isinstance(model, ItemKNN):
            raise TypeError(f"expected an ItemKNN, not {model!r}")
        (nearest,) = find_nearest(self.columns, measures_of(model, self.is_event_log)[:1], n)
        return nearest.table(self.item_ids, np.arange(len(self.item_ids), dtype=np.int32))

    def fit(self, model: Fittable) -> Fittable:
        """Fit a model that holds no ratings, and so answers for histories and not for user ids.

        Args:
            model: An `ItemKNN` or a `SparseEASE`, which stays as it is. Every similarity works
                except `"svd"` and `"bayesian_svd"`.

        Returns:
            A fitted copy. A call that needs the ratings, such as `update`, raises a ValueError.

        Examples:
            >>> log = pl.DataFrame({"user": [1, 1, 2, 2], "item": ["tea", "milk", "tea", "milk"]})
            >>> log.write_parquet("visits.parquet")
            >>> model = cf.shard_ratings("visits.parquet", "visit-shards").fit(cf.SparseEASE())
            >>> model.recommend(history=["tea"])["item"].to_list()
            ['milk']
        """
        if type(model) not in (ItemKNN, SparseEASE):  # A subclass may learn something else.
            raise TypeError(f"only ItemKNN and SparseEASE can be fitted from shards, not {model!r}")
        model, columns = model.with_options(), self.columns
        outline: Any = RatingsOutline(
            self.item_ids,
            ItemCounts(columns.counts, columns.size, columns.grid),
            self.id_types[0],
            self.is_event_log,
            self.n_events,
            like_threshold(columns),
        )
        if isinstance(model, ItemKNN):
            model._check_options_for(self.is_event_log)  # noqa: SLF001
            nearest = find_nearest(columns, measures_of(model, self.is_event_log), model.list_k)
            learned = FittedNeighborLists.state_of(*nearest)
        else:
            learned = learn_weights(columns, model)
        return model.load_stored(outline, {"learned": learned})

    def write_recommendations(
        self,
        model: Model,
        out: PathLike,
        n: int = 10,
        *,
        allow: Iterable[int | str] | PTree | None = None,
        deny: Iterable[int | str] | PTree | None = None,
        at_most: tuple[int, Column] | None = None,
        include_seen: IncludeSeen = False,
        storage_options: StorageOptions = None,
    ) -> None:
        """Write every user's list as a folder of Parquet files, a shard at a time.

        The rows are those of `recommend()` on a model with all the ratings, with the users in
        another order: `user`, `rank`, `item`, `score` and `fallback`.

        Args:
            model: What `fit` returned, for these shards or for earlier ones. Items that it does
                not know count for nothing. A fitted `ItemKNN`, `EASE` or `SparseEASE` works too.
            out: The folder or URL to write, which must be new or empty.
            n: The length of each list.
            allow: Only these items may be listed, as in `recommend`.
            deny: These items may not be listed, as in `recommend`.
            at_most: A cap on the items that share a value, as in `recommend`.
            include_seen: Whether a user's own items may be listed. With "only", no others may.
            storage_options: For a URL, the options of its file system. By default, the shards'.

        Examples:
            >>> log = pl.DataFrame({"user": [1, 1, 2, 2, 3], "item": [7, 8, 7, 8, 7]})
            >>> log.write_parquet("clicks.parquet")
            >>> sharded = cf.shard_ratings("clicks.parquet", "click-shards", shards=2)
            >>> sharded.write_recommendations(sharded.fit(cf.ItemKNN()), "lists")
            >>> pl.read_parquet("lists").select("user", "item").rows()
            [(3, 8)]
        """
        if not isinstance(require_model(model), ItemKNN | ItemWeightModel):
            raise TypeError(
                f"{type(model).__name__} cannot make lists from shards: use ItemKNN or SparseEASE"
            )
        lister = model._lister(n, allow, deny, at_most, include_seen)  # noqa: SLF001
        known = model.ratings
        if (known.is_event_log, known.id_types) != (self.is_event_log, self.id_types):
            raise ValueError(
                f"the model was fitted to {_describe(known)}, but the shards hold {_describe(self)}"
            )
        file_rows = int(_LIST_SHARE * dask.capacity(self.client).memory / ROW_BYTES)
        with self._output(out, storage_options) as folder:
            shared, tasks = (lister, folder, file_rows), list(enumerate(self.paths, 1))
            list(dask.distribute(self.client, _write_lists, shared, tasks, "recommending"))

    def write_deviations(self, out: PathLike, *, storage_options: StorageOptions = None) -> None:
        """Write Slope One's deviation for each pair of items, as a folder of Parquet files.

        The rows are those of `SlopeOne().fit(ratings).deviations()`, in another order: `item`,
        `other`, `deviation` and `support`.

        Args:
            out: The folder or URL to write, which must be new or empty.
            storage_options: For a URL, the options of its file system. By default, the shards'.

        Raises:
            ValueError: If the shards hold an event log.

        Examples:
            >>> frame = pl.DataFrame({"user": [1, 1], "item": ["a", "b"], "rating": [5, 3]})
            >>> frame.write_parquet("stars.parquet")
            >>> cf.shard_ratings("stars.parquet", "star-shards").write_deviations("deviations")
            >>> pl.read_parquet("deviations").filter(item="a").rows()
            [('a', 'b', 2.0, 1)]
        """
        if self.is_event_log:
            raise ValueError("an event log has no ratings, and so no deviations")
        with self._output(out, storage_options) as folder:
            write_deviations(self.columns, self.item_ids, folder)

    def _output(self, out: PathLike, options: StorageOptions) -> AbstractContextManager[Location]:
        check_polars_threads()
        target = locate(out, self._storage_options if options is None else options)
        return output_folder(target, ("part-",))


def shard_path(folder: Location, number: int, count: int) -> Location:
    """Name a shard. The name includes the count, so that a missing shard is noticed."""
    return folder / f"shard-{number}-of-{count}.ptree"


def is_shard_name(name: str) -> bool:
    return fnmatch(name, "shard-*-of-*.ptree")


def _shard_paths(folder: Location) -> list[Location]:
    check_finished(folder, names := names_in(folder))
    found = set(filter(is_shard_name, names))
    paths = [shard_path(folder, at + 1, len(found)) for at in range(len(found))]
    if not found:
        raise ValueError(
            f"{folder} has no shards: write some with shard_ratings or `ptree-cf shard`"
        )
    if unexpected := found - {path.name for path in paths}:
        raise ValueError(
            f"{folder} is incomplete: it has {len(found)} shards, among them {min(unexpected)}"
        )
    return paths


def _describe(ratings: Any) -> str:
    users, items = (kind.__name__ for kind in ratings.id_types)
    return f"{'events' if ratings.is_event_log else 'ratings'} of {users} users and {items} items"


def _load(path: PathLike) -> Ratings:
    ratings: Ratings = container.load(path, {"ratings": Ratings.from_stored}, mmap=True)
    return ratings


def _load_columns(trees: container.Excerpt, size: int, grid: Grid) -> ColumnSet:
    """Open a shard's trees, which were checked with its summary, without its ids and its times."""
    return ColumnSet.from_forest(Forest(size, grid.bits, trees.read()), grid)


class _ShardSummary(NamedTuple):
    """What the calling process needs to know of a shard, without its ratings."""

    item_ids: IdIndex
    id_types: Any
    is_event_log: bool
    n_events: int
    grid: Grid
    item_counts: Array
    user_counts: Array
    trees: container.Excerpt


def _summarize_shard(_: None, path: Location) -> _ShardSummary:
    with fetched(path) as file:
        ratings = _load(file)
        trees = container.Excerpt.of(path, file, ratings.columns.forest.arrays)
    return _ShardSummary(
        item_ids=ratings.item_ids,
        id_types=ratings.id_types,
        is_event_log=ratings.is_event_log,
        n_events=ratings.n_events,
        grid=ratings.columns.grid,
        item_counts=ratings.columns.counts,
        user_counts=ratings.columns.row_counts().astype(np.int32),
        trees=trees,
    )


def _write_lists(shared: tuple[Lister, Location, int], task: tuple[int, Location]) -> None:
    """A task that is run again writes the same files, so it replaces any that it left."""
    (lister, folder, file_rows), (number, path) = shared, task
    check_polars_threads()
    with fetched(path) as file:
        for part, table in enumerate(lister(_load(file), file_rows)):
            with publishing(folder / f"part-{number:05}-{part:05}.parquet") as temporary:
                table.write_parquet(temporary)
