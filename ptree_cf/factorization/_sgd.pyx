"""Runs an epoch of SGD on any number of threads, always with the same result.

The users are cut into *groups* whose factors fit a core's cache. The items are dealt into *lanes*
in order of popularity, like cards. A *block* is the ratings of one group in one lane.

A thread takes the next group and goes through its blocks lane by lane. It enters a lane only when
the previous group has left it. So no two threads ever update the same factors at once, and every
factor gets its updates in the order that a single thread would give.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

from ptree.parallel._atomics cimport ACQUIRE, RELAXED, RELEASE, fetch_add, load, store, wait_again
from ptree_cf.data._user_rows cimport Entry
from ptree_cf.factorization._random cimport next_bits, next_uniform, shuffle
from ptree_cf.native._dispatch cimport ParameterView, RowState, Sample, kernels

import numpy as np

from ptree._util.arrays import indptr_of
from ptree.parallel.chunking import balanced_chunks
from ptree.parallel.threads import run_all, thread_count

cdef enum:
    MAX_GROUP_USERS = 256
    TARGET_GROUPS = 32  # the users are cut into about this many groups, or into more
    TARGET_LANE_ITEMS = 128
    MIN_LANES = 16
    MAX_LANES = 128  # unless a lane would then have more than MAX_LANE_ITEMS
    MAX_LANE_ITEMS = 1 << 16  # a Sample has 16 bits for an item's row within its lane
    COUNTERS_PER_LINE = 16  # each shared counter has a cache line to itself
    TASK_RATINGS = 1 << 19  # that one task lays out in blocks
    MIN_THREAD_WORK = 1 << 22  # the updates of single factors that repay starting a thread
    ROUND_WORK = 1 << 29  # the updates that each thread makes between chances for Ctrl-C


@cython.final
cdef class RatingBlocks:
    """The ratings of `user_rows`, sorted into blocks and shuffled within each.

    Row k of the users' parameters must belong to user `user_order[k]`, and row k of the items' to
    item `item_order[k]`. That order lists the items lane by lane, so that no two threads write
    near each other. About the first `held_out_fraction` of each block is held out.
    """

    cdef readonly int64_t n_groups, n_held_out
    cdef readonly object item_order
    cdef int64_t group_users, n_lanes
    cdef const int64_t[::1] lane_indptr  # into `item_order`
    cdef object sample_memory, threads
    cdef Sample* samples
    cdef int64_t[:, ::1] block_indptr  # into `samples`, by group and lane
    cdef int64_t[:, ::1] held_out_ends  # likewise

    def __init__(self, user_rows, user_order, n_items, held_out_fraction, seed, threads):
        self.threads = threads
        self.n_lanes = max(
            1 + n_items // MAX_LANE_ITEMS, min(n_items // TARGET_LANE_ITEMS, MAX_LANES), MIN_LANES
        )
        lanes = np.arange(n_items) % self.n_lanes
        self.item_order = np.argsort(lanes, kind="stable")
        self.lane_indptr = indptr_of(np.bincount(lanes, minlength=self.n_lanes))

        self.group_users = min(1 + len(user_order) // TARGET_GROUPS, MAX_GROUP_USERS)
        first_users = np.arange(0, len(user_order), self.group_users)
        group_sizes = np.add.reduceat(np.diff(user_rows.indptr)[user_order], first_users)
        group_indptr = indptr_of(group_sizes)
        self.n_groups = len(first_users)

        cdef int64_t[::1] memory = np.empty(group_indptr[self.n_groups], np.int64)
        self.sample_memory, self.samples = memory, <Sample*>&memory[0]
        self.block_indptr = block_indptr = np.zeros((self.n_groups, self.n_lanes + 1), np.int64)
        self.held_out_ends = held_out_ends = np.zeros((self.n_groups, self.n_lanes), np.int64)
        block_indptr[:, 0] = group_indptr[:self.n_groups]

        def fill(groups):
            for group in range(groups.start, groups.stop):
                members = user_order[group * self.group_users:][:self.group_users]
                sort_into_lanes(self, group, members, *user_rows)
                self.shuffle_and_hold_out(group, held_out_fraction, seed)

        run_all(fill, balanced_chunks(group_sizes, TASK_RATINGS), threads)
        self.n_held_out = (held_out_ends - block_indptr[:, :self.n_lanes]).sum()

    cdef void shuffle_and_hold_out(self, int64_t group, double fraction, uint64_t seed) noexcept:
        # Each group has a random stream of its own, so the order of the tasks does not matter.
        cdef uint64_t state = next_bits(&seed) + group
        cdef int64_t lane, first, count, n_held_out
        with nogil:
            state = next_bits(&state)
            for lane in range(self.n_lanes):
                first = self.block_indptr[group, lane]
                count = self.block_indptr[group, lane + 1] - first
                shuffle(self.samples + first, count, &state)
                # Rounding at random keeps the fraction right even when the blocks are tiny.
                n_held_out = <int64_t>(fraction * count + next_uniform(&state))
                self.held_out_ends[group, lane] = first + n_held_out

    def train_epoch(self, users, items, group_order, use_held_out):
        """Take an SGD step for each rating. Return the mean squared error before those steps."""
        indptr = np.asarray(self.block_indptr)
        firsts = indptr[:, :self.n_lanes] if use_held_out else np.asarray(self.held_out_ends)
        return self.sweep(users, items, True, group_order, firsts, indptr[:, 1:])

    def held_out_error(self, users, items):
        """Return the mean squared error on the held-out ratings."""
        firsts = np.asarray(self.block_indptr)[:, :self.n_lanes]
        stops = np.asarray(self.held_out_ends)
        return self.sweep(users, items, False, np.arange(self.n_groups), firsts, stops)

    def sweep(self, users, items, learns, group_order, firsts, stops):
        """Return the mean squared error on each block's samples from `firsts` up to `stops`."""
        sizes = (stops - firsts).sum(axis=1)
        costs = sizes[group_order] * users.factors.shape[1]
        workers = min(
            thread_count(self.threads), self.n_lanes // 2, 1 + costs.sum() // MIN_THREAD_WORK
        )
        squared_errors = np.zeros(self.n_groups)
        for part in balanced_chunks(costs, workers * ROUND_WORK):
            turns = np.zeros((1 + self.n_lanes, COUNTERS_PER_LINE), np.int32)
            shared = users, items, learns, group_order[part], firsts, stops, turns, squared_errors
            run_all(lambda _: self.run_worker(*shared), range(workers), workers)
        return squared_errors.sum() / sizes.sum()

    def run_worker(
        self, users, items, bint learns, const int64_t[::1] groups, const int64_t[:, :] firsts,
        const int64_t[:, :] stops, int32_t[:, ::1] turns, double[::1] squared_errors
    ):
        """Take the next of `groups` and process it, until none is left.

        A turn is a position in `groups`. `turns[lane, 0]` is the turn that may enter the lane
        next, and the last row of `turns` has the first turn that no thread has taken.
        """
        cdef ParameterView user_view = view_of(users), item_view = view_of(items)
        cdef int64_t width = users.factors.shape[1], turn, group, lane
        cdef double total
        cdef int tries
        with nogil:
            while (turn := fetch_add(&turns[self.n_lanes, 0], 1, RELAXED)) < groups.shape[0]:
                group, total = groups[turn], 0
                for lane in range(self.n_lanes):
                    tries = 0
                    while learns and load(&turns[lane, 0], ACQUIRE) != turn:
                        wait_again(&tries)
                    total += kernels().sgd_pass(
                        self.samples + firsts[group, lane],
                        stops[group, lane] - firsts[group, lane],
                        from_row(user_view, group * self.group_users, width),
                        from_row(item_view, self.lane_indptr[lane], width),
                        width,
                        learns,
                    )
                    store(&turns[lane, 0], turn + 1, RELEASE)
                squared_errors[group] = total


def sort_into_lanes(
    RatingBlocks blocks, int64_t group, const int64_t[::1] users, const int64_t[::1] indptr,
    const Entry[::1] packed, int label_bits, double lowest, double step
):
    """Fill a group's blocks by a counting sort. `indptr` to `step` are the fields of `UserRows`."""
    cdef int64_t[::1] ends = np.zeros(blocks.n_lanes, np.int64)
    cdef int64_t member, at, lane
    cdef unsigned item, n_lanes = blocks.n_lanes
    cdef Entry item_mask = (<Entry>1 << label_bits) - 1
    with nogil:
        for member in range(users.shape[0]):
            for at in range(indptr[users[member]], indptr[users[member] + 1]):
                ends[<unsigned>(packed[at] & item_mask) % n_lanes] += 1
        for lane in range(n_lanes):
            blocks.block_indptr[group, lane + 1] = blocks.block_indptr[group, lane] + ends[lane]
            ends[lane] = blocks.block_indptr[group, lane]
        for member in range(users.shape[0]):
            for at in range(indptr[users[member]], indptr[users[member] + 1]):
                item = packed[at] & item_mask
                blocks.samples[ends[item % n_lanes]] = Sample(
                    <uint16_t>member, <uint16_t>(item // n_lanes),
                    lowest + step * (packed[at] >> label_bits)
                )
                ends[item % n_lanes] += 1


cdef ParameterView view_of(parameters) except *:
    cdef float[:, ::1] factors = parameters.factors
    cdef float[:, ::1] states = parameters.states
    cdef float[:, ::1] centers = parameters.centers
    cdef ParameterView view = ParameterView(&factors[0, 0], <RowState*>&states[0, 0], NULL)
    if centers is not None:
        view.centers = &centers[0, 0]
    return view


cdef inline ParameterView from_row(ParameterView view, int64_t row, int64_t width) noexcept nogil:
    view.factors += row * width
    view.states += row
    if view.centers:
        view.centers += row * width
    return view
