"""Reporting how far a long call has come."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def watch_progress(listener: Listener) -> Iterator[None]:
    """Within the block, long calls tell `listener(stage, share_done)` how far they are."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def without_progress() -> AbstractContextManager[None]:
    """Within the block, nothing is reported: for the inner steps of a stage."""
    return watch_progress(lambda stage, share: None)


class Progress:
    """One stage of work, counted in any unit. A stage with no name is not reported."""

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
