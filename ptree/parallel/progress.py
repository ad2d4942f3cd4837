"""Reporting how far a long call has come."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def watch_progress(listener: Listener) -> Iterator[None]:
    """Report the progress of the long calls that are made within a `with` block.

    Args:
        listener: A function that is called as `listener(stage, share_done)`, with the name of the
            current stage of work and the share of it that is done, from 0 to 1.

    Examples:
        >>> ratings = cf.Ratings(["ann", "ann", "bob"], ["tea", "jam", "tea"], [5, 3, 4])
        >>> shares = []
        >>> with ptree.watch_progress(lambda stage, share_done: shares.append(share_done)):
        ...     model = cf.SVD().fit(ratings)
        >>> shares[0], round(shares[-1], 6)
        (0.0, 1.0)
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def without_progress() -> AbstractContextManager[None]:
    """Silence reports within a `with` block, whose work an outer stage already counts."""
    return watch_progress(lambda stage, share: None)


class Progress:
    """Counts one stage of work towards `total`, in any unit, and tells the current listener.

    If `stage` is None, nothing is reported.
    """

    def __init__(self, stage: str | None, total: float) -> None:
        self._stage, self._total, self._done = stage, total, 0.0
        self._listener = _listener.get()
        self.advance(0)

    @property
    def share(self) -> float:
        return self._done / self._total

    def advance(self, amount: float) -> None:
        self._done += amount
        if self._listener and self._stage and self._total:
            self._listener(self._stage, self.share)
