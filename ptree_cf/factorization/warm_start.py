"""Going on with gradient descent after the ratings have changed."""

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree_cf.factorization.factors import Factors
from ptree_cf.factorization.sgd import Descent, Settings, Side

_FEWEST_EPOCHS = 5


class WarmStart(Descent):
    """Learns from `news`: the users, items and values of some of the ratings in `columns`.

    Each gets about as many steps as the others had once the factors had grown. The others get no
    more, so that many small updates do not add up to overfitting. An item decays towards where it
    was. `start` is by the places and ranks of `columns`, with zeros for new rows.
    """

    def __init__(
        self,
        columns: ColumnSet,
        settings: Settings,
        threads: int | None,
        start: Factors,
        news: tuple[Array, Array, Array],
    ) -> None:
        epochs = max(_FEWEST_EPOCHS, len(start.curve) // 4)
        super().__init__(columns, settings._replace(epochs=epochs), threads, None, news)
        self._from = start.rescaled(self._mean, self._spread)

    def resume(self) -> Factors:
        self.learn()
        start = self._from
        for side, order, factors, biases in (
            (self._users, self._user_order, start.users, start.user_biases),
            (self._items, self._item_order, start.items, start.item_biases),
        ):
            factors[order], biases[order] = side.factors, side.biases
        return start

    def _start(self) -> None:
        super()._start()
        start, users, items = self._from, self._users, self._items
        _restore(users, start.users[self._user_order], start.user_biases[self._user_order])
        items.centers = start.items[self._item_order]
        items.bias_centers[:] = start.item_biases[self._item_order]
        _restore(items, items.centers, items.bias_centers)
        self._noise = start.noise


def _restore(side: Side, factors: Array, biases: Array) -> None:
    """New rows keep their random start."""
    is_old = factors.any(axis=1)
    side.factors[is_old], side.biases[:] = factors[is_old], biases
