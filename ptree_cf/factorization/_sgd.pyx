"""Ratings laid out for gradient descent, on any number of threads with one result.

Users are cut into groups whose factors fit a core's cache, and items are dealt into lanes. A
thread takes the next group and goes through the lanes in order, entering each once the group
before has left it. So every factor gets its updates in the order that one thread would give.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

from ptree.parallel._atomics cimport ACQUIRE, RELAXED, RELEASE, fetch_add, load, store, wait_again
from ptree_cf.data._user_rows cimport Entry
from ptree_cf.native._dispatch cimport Sample, Side, Terms, kernels
from ptree_cf.factorization._random cimport next_bits, next_share, shuffle

import numpy as np

from ptree._util.arrays import indptr_of
from ptree.parallel.threads import run_all, thread_count
from ptree.parallel.chunking import balanced_chunks

cdef enum:
    MOST_GROUP_USERS = 256
    FEWEST_GROUPS = 32
    FEWEST_LANES = 16
    MOST_LANES = 128  # unless the items' places would not fit 16 bits
    LANE_ITEMS = 128
    LINE = 16  # counters in a cache line
    THREAD_WORK = 1 << 22  # factor updates that repay starting a thread
    ROUND_WORK = 1 << 29  # for each thread, between chances for Ctrl-C


@cython.final
cdef class Blocks:
    """The ratings in `user_rows`, shuffled within each group and lane.

    `users` is the order in which the users' factors lie. `item_order` lists the ranks a lane at a
    time, so that no two threads write near each other. About the share `held` of each block is
    held out, at its start.
    """

    cdef readonly int64_t groups, held
    cdef readonly object item_order
    cdef int64_t group_users, lanes
    cdef const int64_t[::1] lane_starts
    cdef object memory, threads
    cdef Sample* samples
    cdef int64_t[:, ::1] starts, held_ends

    def __init__(self, user_rows, users, items, held, seed, threads):
        self.group_users = min(1 + len(users) // FEWEST_GROUPS, MOST_GROUP_USERS)
        self.lanes = max(1 + items // 65536, min(items // LANE_ITEMS, MOST_LANES), FEWEST_LANES)
        lanes = np.arange(items) % self.lanes
        self.item_order = np.argsort(lanes, kind="stable")
        self.lane_starts = indptr_of(np.bincount(lanes, minlength=self.lanes))
        self.threads, firsts = threads, np.arange(0, len(users), self.group_users)
        sizes = np.add.reduceat(np.diff(user_rows.indptr)[users], firsts)
        self.groups, group_starts = len(firsts), indptr_of(sizes)
        cdef int64_t[::1] memory = np.empty(group_starts[self.groups], np.int64)
        self.memory, self.samples = memory, <Sample*>&memory[0]
        self.starts = starts = np.zeros((self.groups, self.lanes + 1), np.int64)
        self.held_ends = held_ends = np.zeros((self.groups, self.lanes), np.int64)
        starts[:, 0] = group_starts[:self.groups]

        def fill(groups):
            for group in range(groups.start, groups.stop):
                members = users[group * self.group_users:][:self.group_users]
                deal(self, group, members, *user_rows)
                self.mix(group, held, seed)

        run_all(fill, balanced_chunks(sizes, 1 << 19), threads)
        self.held = (held_ends - starts[:, :self.lanes]).sum()

    cdef void mix(self, int64_t group, double held, uint64_t seed) noexcept:
        cdef uint64_t state = next_bits(&seed) + group
        cdef Sample* block
        cdef int64_t lane, count
        with nogil:
            state = next_bits(&state)
            for lane in range(self.lanes):
                block = self.samples + self.starts[group, lane]
                count = self.starts[group, lane + 1] - self.starts[group, lane]
                shuffle(block, count, &state)
                count = <int64_t>(held * count + next_share(&state))
                self.held_ends[group, lane] = self.starts[group, lane] + count

    def descend(self, users, items, order, with_held):
        """An epoch over the groups in `order`. Returns the mean squared error met on the way."""
        starts = np.asarray(self.starts)
        firsts = starts[:, :self.lanes] if with_held else np.asarray(self.held_ends)
        return self.sweep(users, items, True, order, firsts, starts[:, 1:])

    def held_out_error(self, users, items):
        firsts, stops = np.asarray(self.starts)[:, :self.lanes], np.asarray(self.held_ends)
        return self.sweep(users, items, False, np.arange(self.groups), firsts, stops)

    def sweep(self, users, items, learns, order, firsts, stops):
        sizes, squares = (stops - firsts).sum(axis=1), np.zeros(self.groups)
        costs = sizes[order] * users.factors.shape[1]
        workers = min(thread_count(self.threads), self.lanes // 2, 1 + costs.sum() // THREAD_WORK)
        for part in balanced_chunks(costs, workers * ROUND_WORK):
            turns = np.zeros((1 + self.lanes, LINE), np.int32)
            terms = users, items, learns, order[part], firsts, stops, turns, squares
            run_all(lambda _: self.work(*terms), range(workers), workers)
        return squares.sum() / sizes.sum()

    def work(
        self, users, items, bint learns, const int64_t[::1] order, const int64_t[:, :] firsts,
        const int64_t[:, :] stops, int32_t[:, ::1] turns, double[::1] squares
    ):
        """Take groups while there are any. `turns` has each lane's next, then the next free."""
        cdef Side of_users = side_of(users), of_items = side_of(items)
        cdef int64_t width = users.factors.shape[1], turn, group, lane
        cdef double total
        cdef int tries
        with nogil:
            while (turn := fetch_add(&turns[self.lanes, 0], 1, RELAXED)) < order.shape[0]:
                group, total = order[turn], 0
                for lane in range(self.lanes):
                    tries = 0
                    while learns and load(&turns[lane, 0], ACQUIRE) != turn:
                        wait_again(&tries)
                    total += kernels().descend(
                        self.samples + firsts[group, lane],
                        stops[group, lane] - firsts[group, lane],
                        from_row(of_users, group * self.group_users, width),
                        from_row(of_items, self.lane_starts[lane], width), width, learns
                    )
                    store(&turns[lane, 0], turn + 1, RELEASE)
                squares[group] = total


def deal(
    Blocks blocks, int64_t group, const int64_t[::1] users, const int64_t[::1] starts,
    const Entry[::1] entries, int label_bits, double lowest, double step
):
    """Sort a group's ratings into its lanes, by counting."""
    cdef int64_t[::1] ends = np.zeros(blocks.lanes, np.int64)
    cdef int64_t user, at, lane
    cdef unsigned rank, lanes = blocks.lanes
    cdef Entry rank_mask = (<Entry>1 << label_bits) - 1
    with nogil:
        for user in range(users.shape[0]):
            for at in range(starts[users[user]], starts[users[user] + 1]):
                ends[<unsigned>(entries[at] & rank_mask) % lanes] += 1
        for lane in range(lanes):
            blocks.starts[group, lane + 1] = blocks.starts[group, lane] + ends[lane]
            ends[lane] = blocks.starts[group, lane]
        for user in range(users.shape[0]):
            for at in range(starts[users[user]], starts[users[user] + 1]):
                rank = entries[at] & rank_mask
                blocks.samples[ends[rank % lanes]] = Sample(
                    <uint16_t>user, <uint16_t>(rank // lanes),
                    lowest + step * (entries[at] >> label_bits)
                )
                ends[rank % lanes] += 1


cdef Side side_of(rows) except *:
    cdef float[:, ::1] factors = rows.factors, terms = rows.terms, centers = rows.centers
    cdef Side side = Side(&factors[0, 0], <Terms*>&terms[0, 0], NULL)
    if centers is not None:
        side.centers = &centers[0, 0]
    return side


cdef inline Side from_row(Side side, int64_t row, int64_t width) noexcept nogil:
    side.factors += row * width
    side.terms += row
    if side.centers:
        side.centers += row * width
    return side
