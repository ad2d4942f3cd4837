"""The Gram matrix G = Xᵀ diag(user_weights) X, which is too large to hold whole.

An item here is a popularity index. Each entry is summed in the order of the users, so it has the
same bits whether it is cached or not, and whichever of its two items it is reached from.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from ptree.native._dispatch cimport prefetch
from ptree_cf.native._dispatch cimport BIT_ROW_WORDS, kernels

import numpy as np

from ptree._util.arrays import aligned_zeros

cdef enum:
    BAND = 32 * BIT_ROW_WORDS
    LOOKAHEAD = 4  # raters between the prefetch of their items and its use
    ROW_LOOKAHEAD = 64  # the same for the rows of the triangle, when a column is read
    LIST_LOOKAHEAD = 8  # the same for the lists of raters in a product
    LIST_LINES = 4  # of each such list; the CPU foresees the rest
    LINE_RATERS = 16  # in a cache line
    SWEEP_GAIN = 16  # this many floats are cleared in a sweep, in the time of one that is looked up

BAND_ITEMS = BAND


cdef inline int64_t row_start(int64_t item) noexcept nogil:
    return item * (item - 1) // 2


@cython.final
cdef class Gram:
    """Computes parts of G from X, which it is given both by item and by user.

    Two things make popular items cheap. The pairs among the first `n_cached` are kept in a
    triangle. And the first `n_bands` bands of those items are also held as a row of bits for each
    user. `fill_bands` and then `fill_triangle` must write these before any other call.

    `row_costs` has the number of terms in each row of G.
    """

    def __init__(self, by_item, by_user, user_weights, diagonal, row_costs, n_cached, n_bands):
        self.rater_starts, self.raters = by_item
        self.item_starts, self.items = by_user
        self.user_weights, self.diagonal, self.row_costs = user_weights, diagonal, row_costs
        self.n_cached, self.n_banded = n_cached, n_bands * BAND
        self.triangle = np.empty(row_start(n_cached) + 1, np.float32)
        shape = n_bands, len(user_weights), BIT_ROW_WORDS
        self.bands = aligned_zeros(np.prod(shape), np.uint32).reshape(shape)
        self.unbanded_starts = np.empty(len(user_weights), np.int64)

    def fill_bands(self, slice users):
        """Set the bits of some users, in the layout of the kernel `add_bit_rows`."""
        cdef int64_t user, entry, first = users.start, stop = users.stop
        cdef uint32_t item, bit
        with nogil:
            for user in range(first, stop):
                entry = self.item_starts[user]
                while entry < self.item_starts[user + 1] and self.items[entry] < self.n_banded:
                    item = self.items[entry]
                    bit = <uint32_t>1 << (item % BAND // BIT_ROW_WORDS)
                    self.bands[item // BAND, user, item % BIT_ROW_WORDS] |= bit
                    entry += 1
                self.unbanded_starts[user] = entry

    def fill_triangle(self, slice rows):
        """Compute some rows of the cached triangle."""
        cdef int64_t item, first = rows.start, stop = rows.stop
        cdef float[::1] row = np.empty(stop + BAND, np.float32)
        with nogil:
            for item in range(first, stop):
                memset(&row[0], 0, (item + BAND) * sizeof(float))
                self.add_before(item, &row[0])
                memcpy(&self.triangle[row_start(item)], &row[0], item * sizeof(float))

    def entries(self, const int64_t[::1] indptr, const int32_t[::1] others):
        """Return the entries of each item i with `others[indptr[i]:indptr[i + 1]]`.

        They must be off the diagonal, and not 0.
        """
        cdef int64_t item, at, n_items = self.diagonal.shape[0]
        cdef float[:, ::1] scratch = np.zeros((3, n_items + 1), np.float32)
        cdef int32_t[::1] partners = np.empty(n_items + 1, np.int32)
        cdef float[::1] found = np.empty(others.shape[0], np.float32)
        cdef float* values = &scratch[1, 0]
        cdef float* row = &scratch[2, 0]
        with nogil:
            for item in range(n_items):
                for at in range(self.nonzero_row(item, &scratch[0, 0], &partners[0], values)):
                    row[partners[at]] = values[at]
                for at in range(indptr[item], indptr[item + 1]):
                    found[at] = row[others[at]]
        return np.asarray(found)

    def add_to_blocks(
        self, const int32_t[::1] members, const int64_t[::1] use_starts, const int64_t[:, ::1] uses,
        float[::1] blocks,
    ):
        """Add this matrix's entries to the rows of many blocks, computing each item's only once.

        `members` has the items of each block in turn, ascending. Item i has the rows
        `uses[use_starts[i]:use_starts[i + 1]]`. Such a row is given by the start and the stop in
        `members` of the items before i, and by its own start in `blocks`.
        """
        cdef int64_t item, use, first, stop, ahead, at, n_read, n_items = self.diagonal.shape[0]
        cdef float[::1] row = np.zeros(n_items + BAND, np.float32)
        cdef const int32_t* before
        cdef float* out
        with nogil:
            for item in range(n_items):
                if self.rater_starts[item] == self.rater_starts[item + 1]:
                    continue
                first, stop, n_read = use_starts[item], use_starts[item + 1], 0
                for use in range(first, stop):
                    n_read += uses[use, 1] - uses[use, 0]
                if item < SWEEP_GAIN * n_read:
                    memset(&row[0], 0, item * sizeof(float))
                else:
                    for use in range(first, stop):
                        for at in range(uses[use, 0], uses[use, 1]):
                            row[members[at]] = 0
                self.add_before(item, &row[0])
                for use in range(first, stop):
                    ahead = min(use + LOOKAHEAD, uses.shape[0] - 1)
                    for at in range((uses[ahead, 1] - uses[ahead, 0]) // LINE_RATERS + 1):
                        prefetch(&members[uses[ahead, 0] + at * LINE_RATERS])
                        prefetch(&blocks[uses[ahead, 2] + at * LINE_RATERS])
                    before, out = &members[uses[use, 0]], &blocks[uses[use, 2]]
                    for at in range(uses[use, 1] - uses[use, 0]):
                        out[at] += row[before[at]]

    cdef int64_t nonzero_row(
        self, int64_t item, float* zeros, int32_t* partners, float* values
    ) noexcept nogil:
        """List the entries of a row that are off the diagonal and not 0, and return their number.

        `zeros` has a zero for each item, and is left so. The lists need one spare element.
        """
        cdef const int32_t* items = &self.items[0]
        cdef int64_t n_items = self.diagonal.shape[0], first = 0, count = 0, at, entry, user, other
        cdef bint is_full = self.row_costs[item] > n_items // 2
        if is_full and item < self.n_cached:
            first = self.n_cached
            memcpy(zeros, &self.triangle[row_start(item)], item * sizeof(float))
            for other in range(item + 1, first):
                prefetch(&self.triangle[row_start(min(other + ROW_LOOKAHEAD, first - 1)) + item])
                zeros[other] = self.triangle[row_start(other) + item]
        if first < n_items:
            self.add_from(item, first, zeros)
        zeros[item] = 0

        if is_full:
            for other in range(n_items):
                partners[count], values[count] = other, zeros[other]
                count += zeros[other] > 0
            memset(zeros, 0, n_items * sizeof(float))
            return count
        for at in range(self.rater_starts[item], self.rater_starts[item + 1]):
            user = self.raters[at]
            for entry in range(self.item_starts[user], self.item_starts[user + 1]):
                other = items[entry]
                partners[count], values[count] = other, zeros[other]
                count += zeros[other] > 0
                zeros[other] = 0
        return count

    cdef void read_before(
        self, const int32_t* chosen, int64_t last, float* scratch, float* values
    ) noexcept nogil:
        """Read the entries of `chosen[last]` with the items before it in `chosen`, which ascends.

        `scratch` has a float for each item.
        """
        cdef const float* row = scratch
        cdef int64_t at, item = chosen[last]
        if item < self.n_cached:
            row = &self.triangle[row_start(item)]
        else:
            for at in range(last):
                scratch[chosen[at]] = 0
            self.add_before(item, scratch)
        for at in range(last):
            values[at] = row[chosen[at]]

    cdef void multiply(
        self, const int32_t* chosen, int64_t count, const float* x, float* zeros, float* product
    ) noexcept nogil:
        """Multiply x by the block of G among the `chosen`, without forming the block.

        `zeros` has a zero for each user, and is left so.
        """
        cdef const int32_t* raters = &self.raters[0]
        cdef const int64_t* starts = &self.rater_starts[0]
        cdef const float* weights = &self.user_weights[0]
        cdef int64_t i, at, line, stop, n_entries = 0, n_users = self.user_weights.shape[0]
        cdef float value, even, odd
        for i in range(count):
            if i + LIST_LOOKAHEAD < count:
                for line in range(LIST_LINES):
                    prefetch(raters + starts[chosen[i + LIST_LOOKAHEAD]] + line * LINE_RATERS)
            value, stop = x[i], starts[chosen[i] + 1]
            n_entries += stop - starts[chosen[i]]
            for at in range(starts[chosen[i]], stop):
                zeros[raters[at]] += value
        for i in range(count):
            at, stop, even, odd = starts[chosen[i]], starts[chosen[i] + 1], 0, 0
            while at + 1 < stop:
                even += zeros[raters[at]] * weights[raters[at]]
                odd += zeros[raters[at + 1]] * weights[raters[at + 1]]
                at += 2
            # An odd count leaves one rater. The spare element of `raters` makes this safe to read.
            product[i] = even + odd + (stop - at) * zeros[raters[at]] * weights[raters[at]]
        if n_users < SWEEP_GAIN * n_entries:
            memset(zeros, 0, n_users * sizeof(float))
            return
        for i in range(count):
            for at in range(starts[chosen[i]], starts[chosen[i] + 1]):
                zeros[raters[at]] = 0

    cdef void add_before(self, int64_t item, float* row) noexcept nogil:
        """Add to `row` the item's entries with the items before it, and with its own band."""
        cdef const int32_t* raters = &self.raters[self.rater_starts[item]]
        cdef const int32_t* other
        cdef int64_t at, band, count = self.rater_starts[item + 1] - self.rater_starts[item]
        cdef float weight
        for band in range(min(item // BAND + 1, self.bands.shape[0])):
            kernels().add_bit_rows(
                &self.bands[band, 0, 0], &self.user_weights[0], raters, count, row + band * BAND
            )
        if item < self.n_banded:
            return
        for at in range(count):
            if at + LOOKAHEAD < count:
                prefetch(&self.items[self.unbanded_starts[raters[at + LOOKAHEAD]]])
            weight = self.user_weights[raters[at]]
            other = &self.items[self.unbanded_starts[raters[at]]]
            while other[0] < item:  # A rater's items ascend, and this item is one of them.
                row[other[0]] += weight
                other += 1

    cdef void add_from(self, int64_t item, int64_t first, float* row) noexcept nogil:
        """Add to `row` the item's entries with the items from `first` on."""
        cdef const int32_t* items = &self.items[0]
        cdef int64_t at, entry, start, user, stop = self.rater_starts[item + 1]
        cdef float weight
        for at in range(self.rater_starts[item], stop):
            if at + LOOKAHEAD < stop:
                prefetch(&items[self.item_starts[self.raters[at + LOOKAHEAD] + 1] - 1])
            user = self.raters[at]
            weight = self.user_weights[user]
            start, entry = self.item_starts[user], self.item_starts[user + 1] - 1
            while entry >= start and items[entry] >= first:
                row[items[entry]] += weight
                entry -= 1
