"""A progress bar on standard error, driven by the library's progress reports."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ptree.parallel.progress import watch_progress

# Rich stops its clock when a task completes. With a total just above 1, the end of one stage does
# not complete the task, so the clock keeps running through the later stages.
_TOTAL = 1.001


@contextmanager
def working(title: str) -> Iterator[None]:
    """Show a bar for each stage of the work in the block, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)

        def show(stage: str, share: float) -> None:
            bar.update(task, description=f"{title}: {stage}", completed=share, total=_TOTAL)

        with watch_progress(show):
            yield
