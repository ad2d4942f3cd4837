"""Lists for many histories at once, such as every open cart."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress, without_progress
from ptree.parallel.threads import run
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.new_user import NewUser, rows_of_histories
from ptree_cf.models.fitted import Fitted
from ptree_cf.models.lists.maker import ListMaker, ListOptions
from ptree_cf.ranking.top_n import TopN

_TASK_HISTORIES = 32
_BLOCK_HISTORIES = 4096


def select_for_histories(maker: ListMaker, options: ListOptions, histories: Sequence[Any]) -> TopN:
    """Return the list that each history would get alone."""
    if not histories:
        return maker.select(options, np.zeros(0, np.int32))
    histories = [list(each) if isinstance(each, Iterator) else each for each in histories]
    if maker.fitted.reads_only_rows and not options.by_rating:
        return _select_together(maker, options, histories)
    if (fold_in_all := maker.fitted.fold_in_all) is not None:
        return _select_in_blocks(maker, options, histories, fold_in_all)

    def select_one(history: Any) -> TopN:
        own, index = maker.for_new_user(NewUser.of(history, maker.listed_items))
        return own.select(options, index)

    def select_task(task: slice) -> TopN:
        with without_progress():
            return TopN.joined(map(select_one, histories[task]))

    progress, parts = Progress("recommending", len(histories)), []
    for part in run(select_task, chunks(len(histories), _TASK_HISTORIES), maker.threads):
        parts.append(part)
        progress.advance(len(part.items))
    return TopN.joined(parts)


def _select_together(maker: ListMaker, options: ListOptions, histories: Sequence[Any]) -> TopN:
    """Make the histories the rows of one matrix. Any one's fold-in then serves them all."""
    rows = rows_of_histories(histories, maker.listed_items)
    has_items = np.diff(rows.indptr) > 0
    first = histories[int(has_items.argmax())]
    folded, _ = maker.for_new_user(NewUser.of(first, maker.listed_items))
    users = np.where(has_items, np.arange(len(histories)), UNKNOWN).astype(np.int32)
    return replace(folded, new_rows=rows).select(options, users)


def _select_in_blocks(
    maker: ListMaker,
    options: ListOptions,
    histories: Sequence[Any],
    fold_in_all: Callable[[list[NewUser]], Fitted],
) -> TopN:
    """Fold in a block of histories, and then let all the threads make its lists natively."""

    def select_block(block: Sequence[Any]) -> TopN:
        new_users = [NewUser.of(history, maker.listed_items) for history in block]
        known = [at for at, each in enumerate(new_users) if len(each.sequence)]
        users = np.full(len(block), UNKNOWN, np.int32)
        if not known:
            return maker.select(options, users)
        users[known] = np.arange(len(known))
        rows = rows_of_histories([block[at] for at in known], maker.listed_items)
        folded = fold_in_all([new_users[at] for at in known])
        return replace(maker, fitted=folded, new_rows=rows).select(options, users)

    progress, parts = Progress("recommending", len(histories)), []
    for block in chunks(len(histories), _BLOCK_HISTORIES):
        with without_progress():
            parts.append(select_block(histories[block]))
        progress.advance(block.stop - block.start)
    return TopN.joined(parts)
