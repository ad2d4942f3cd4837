"""Closed neighbourhoods, found through P-trees of band intervals.

Training rows are put in k-d order, so that a word of 64 rows is compact. Each band is cut into
bins, and has a tree for "at least this bin". A point's own word gives a distance within which k
rows lie. The AND over the bands of the intervals that wide is a box, and it holds every nearer
row. It is taken on a node's masks first, then on the words that are left, and only the rows that
are left then are measured. The box shrinks as nearer rows are met.
"""

cimport cython
from libc.math cimport INFINITY, ldexp, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport qsort

from ptree.native._dispatch cimport EUCLIDEAN, GROUP_ROWS, HOBBIT, CHEBYSHEV, MANHATTAN, kernels, lowest_bit

import numpy as np

from ptree._util.arrays import aligned_zeros

METRICS = {"euclidean": EUCLIDEAN, "manhattan": MANHATTAN, "chebyshev": CHEBYSHEV, "hobbit": HOBBIT}

cdef enum:
    MOST_BANDS = 16  # that have trees: those that vary most
    MOST_BINS = 255
    FEWEST_BINS = 15
    TREE_BYTES = 64 << 20

cdef struct Found:
    double distance
    int64_t row

# A search in progress. `heap` has the k least distances so far, with the largest on top.
cdef struct Search:
    const double* point
    double* heap
    Found* found
    int64_t k, count
    double boxed  # the distance that the box is for
    int32_t lows[MOST_BANDS]  # places among a word's trees: the box is lows and not highs
    int32_t highs[MOST_BANDS]


@cython.final
cdef class Index:
    cdef readonly object order  # the training rows, as they lie here
    cdef int64_t size, bands, words, nodes, indexed, bins, trees
    cdef double[::1] values  # by group of rows, then by band
    cdef int32_t[::1] split_bands, indexed_bands
    cdef double[::1] splits, origins, densities
    cdef uint64_t[:, ::1] leaves, any_masks, full_masks  # by word or by node, then by tree

    def __init__(self, const double[:, ::1] rows):
        self.size, self.bands = rows.shape[0], rows.shape[1]
        self.words, self.nodes = (self.size + 63) // 64, (self.size + 4095) // 4096
        self.order = np.arange(self.size)
        self.split_bands, self.splits = np.zeros(self.words, np.int32), np.zeros(self.words)
        cdef int64_t[::1] order = self.order
        cdef double[::1] keys = np.empty(self.size)
        with nogil:
            self.arrange(rows, &order[0], &keys[0], 0, self.size)
        arranged = np.asarray(rows)[np.pad(self.order, (0, -self.size & 63), "edge")]
        self.values = values = aligned_zeros(arranged.size, np.float64)
        values[:] = arranged.reshape(-1, GROUP_ROWS, self.bands).transpose(0, 2, 1).ravel()
        self.plant(arranged)

    cdef void arrange(
        self, const double[:, ::1] rows, int64_t* order, double* keys, int64_t first, int64_t stop
    ) noexcept nogil:
        """Halve the rows on their widest band, into whole words and then whole groups."""
        cdef int64_t unit = 64 if stop - first > 64 else GROUP_ROWS
        cdef int64_t middle = first + (stop - first + unit - 1) // unit // 2 * unit
        cdef int64_t band, at, widest = 0, step = 1 + (stop - first) // 32
        cdef double low, high, width = -1
        if stop - first <= GROUP_ROWS:
            return
        for band in range(self.bands):
            low, high, at = INFINITY, -INFINITY, first
            while at < stop:
                low, high = min(low, rows[order[at], band]), max(high, rows[order[at], band])
                at += step
            if high - low > width:
                widest, width = band, high - low
        for at in range(first, stop):
            keys[at] = rows[order[at], widest]
        partition(keys, order, first, stop - 1, middle)
        if unit == 64:
            self.split_bands[middle // 64], self.splits[middle // 64] = widest, keys[middle]
        self.arrange(rows, order, keys, first, middle)
        self.arrange(rows, order, keys, middle, stop)

    cdef plant(self, arranged):
        low, high = np.quantile(arranged[::1 + self.size // 4096], [0.002, 0.998], axis=0)
        bands = np.argsort(low - high, kind="stable")[:MOST_BANDS]
        self.indexed, self.indexed_bands = len(bands), bands.astype(np.int32)
        self.bins = np.clip(TREE_BYTES // (8 * self.words * self.indexed), FEWEST_BINS, MOST_BINS)
        self.origins, widths = low[bands], (high - low)[bands]
        self.densities = self.bins / np.where(widths > 1e-290, widths, 1)
        self.trees = self.indexed * (self.bins + 1)  # a band's last tree is empty
        self.leaves = leaves = np.zeros((self.words, self.trees), np.uint64)
        cdef const double[:, ::1] rows = arranged
        cdef int64_t row, band, word, at, first
        with nogil:
            for word in range(self.words):
                for band in range(self.indexed):
                    for row in range(64 * word, min(64 * word + 64, self.size)):
                        at = self.tree_of(band, rows[row, self.indexed_bands[band]])
                        self.leaves[word, at] |= <uint64_t>1 << row % 64
                    first = band * (self.bins + 1)
                    for at in reversed(range(first, first + self.bins)):
                        self.leaves[word, at] |= self.leaves[word, at + 1]
        self.any_masks = np.zeros((self.nodes, self.trees), np.uint64)
        self.full_masks = np.zeros((self.nodes, self.trees), np.uint64)
        cdef uint64_t bit
        with nogil:
            for word in range(self.words):
                bit = <uint64_t>1 << word % 64
                for at in range(self.trees):
                    self.any_masks[word // 64, at] |= bit if self.leaves[word, at] else 0
                    self.full_masks[word // 64, at] |= 0 if ~self.leaves[word, at] else bit

    cdef inline int32_t tree_of(self, int64_t band, double value) noexcept nogil:
        """The tree of the rows in this value's bin or above. It never falls as the value rises."""
        cdef double place = (value - self.origins[band]) * self.densities[band]
        return band * (self.bins + 1) + <int32_t>min(max(place, 0.0), <double>(self.bins - 1))

    cdef int64_t word_of(self, const double* point) noexcept nogil:
        cdef int64_t middle, first = 0, count = self.words
        cdef bint is_above
        while count > 1:
            middle = first + count // 2
            is_above = point[self.split_bands[middle]] >= self.splits[middle]
            first, count = first + is_above * (count // 2), (count + is_above) // 2
        return first

    cdef void fit_box(self, Search* search, int metric) noexcept nogil:
        cdef double value, reach = search.heap[0]
        cdef int64_t band, low
        search.boxed = reach
        # Rounding must not shut a row out.
        reach = (sqrt(reach) if metric == EUCLIDEAN else reach) * (1 + 1e-12) + 1e-150
        for band in range(self.indexed):
            value = search.point[self.indexed_bands[band]]
            if metric == HOBBIT:
                low = <int64_t>value >> <int>search.boxed << <int>search.boxed
                search.lows[band] = self.tree_of(band, low)
                search.highs[band] = 1 + self.tree_of(band, low + ldexp(1, <int>search.boxed) - 1)
            else:
                search.lows[band] = self.tree_of(band, value - reach)
                search.highs[band] = 1 + self.tree_of(band, value + reach)

    cdef inline uint64_t in_box(
        self, const Search* search, const uint64_t* some, const uint64_t* every
    ) noexcept nogil:
        cdef uint64_t inside = ~(<uint64_t>0)
        cdef int64_t band
        for band in range(self.indexed):
            inside &= some[search.lows[band]] & ~every[search.highs[band]]
        return inside

    cdef inline void meet(
        self, Search* search, int64_t word, uint64_t rows, int metric
    ) noexcept nogil:
        cdef double distances[64]
        cdef double distance
        rows = kernels().measure(
            &self.values[64 * word * self.bands], rows, search.point, self.bands, metric,
            search.heap[0], distances
        )
        while rows:
            distance = distances[lowest_bit(rows)]
            search.found[search.count] = Found(distance, 64 * word + lowest_bit(rows))
            search.count += distance <= search.heap[0]
            if distance < search.heap[0]:
                replace_top(search.heap, search.k, distance)
            rows &= rows - 1

    cdef void find(self, Search* search, int metric) noexcept nogil:
        """Leave the closed neighbourhood in `search.found`."""
        cdef int64_t i, word, node, turn, spread = (search.k + 63) // 64 + (self.size % 64 > 0)
        cdef int64_t first = self.word_of(search.point), stop = first + 1
        cdef uint64_t words, rows
        if search.k > 64 or (stop == self.words and search.k > self.size - 64 * first):
            first = max(0, min(first, self.words - spread))
            stop = min(first + spread, self.words)
        for i in range(search.k):
            search.heap[i] = INFINITY
        search.count = 0
        for word in range(first, stop):
            self.meet(search, word, self.leaves[word, 0], metric)
        self.fit_box(search, metric)
        for turn in range(self.nodes):
            node = first // 64 + turn
            node -= self.nodes * (node >= self.nodes)
            words = self.in_box(search, &self.any_masks[node, 0], &self.full_masks[node, 0])
            while words:
                word, words = 64 * node + lowest_bit(words), words & words - 1
                rows = self.in_box(search, &self.leaves[word, 0], &self.leaves[word, 0])
                if rows and not first <= word < stop:
                    self.meet(search, word, rows, metric)
                    if search.heap[0] < (1 if metric == HOBBIT else 0.7) * search.boxed:
                        self.fit_box(search, metric)
        turn, search.count = search.count, 0
        for i in range(turn):
            search.found[search.count] = search.found[i]
            search.count += search.found[i].distance <= search.heap[0]

    def neighbors(self, const double[::1] point, int64_t k, int metric):
        """The training rows in one closed neighbourhood."""
        cdef double[::1] heap = np.empty(k)
        cdef int64_t[:, ::1] found = np.empty((self.size + 1, 2), np.int64)
        cdef Search search
        search.point, search.k = &point[0], k
        search.heap, search.found = &heap[0], <Found*>&found[0, 0]
        self.find(&search, metric)
        return self.order[np.asarray(found)[:search.count, 1]]

    def vote(
        self, const double[:, ::1] points, int64_t k, int metric, const int32_t[::1] labels,
        int64_t classes, int32_t[::1] winners, double[:, ::1] counts
    ):
        """Write each point's class, and its votes if there are `counts`. `labels` are in order."""
        cdef double[::1] heap = np.empty(k)
        cdef int64_t[:, ::1] found = np.empty((self.size + 1, 2), np.int64)
        cdef int64_t[::1] votes = np.zeros(classes, np.int64)
        cdef double[::1] sums = np.zeros(classes)
        cdef bint wants_counts = counts is not None
        cdef int64_t q, i, label
        cdef Search search
        search.heap, search.found, search.k = &heap[0], <Found*>&found[0, 0], k
        with nogil:
            for q in range(points.shape[0]):
                search.point = &points[q, 0]
                self.find(&search, metric)
                for i in range(search.count):
                    search.found[i].row = labels[search.found[i].row]
                    votes[search.found[i].row] += 1
                winners[q] = winner(&search, &votes[0], &sums[0], metric)
                for i in range(search.count):
                    label = search.found[i].row
                    if wants_counts:
                        counts[q, label] += 1
                    votes[label], sums[label] = 0, 0


cdef int64_t winner(Search* search, const int64_t* votes, double* sums, int metric) noexcept nogil:
    """By most votes, then least summed distance, then first class. `found` has classes for rows."""
    cdef Found* found = search.found
    cdef int64_t i, label, best = found[0].row
    cdef bint is_tied = False
    if 2 * votes[best] > search.count:
        return best
    for i in range(search.count):
        best = found[i].row if votes[found[i].row] > votes[best] else best
    for i in range(search.count):
        is_tied |= (votes[found[i].row] == votes[best]) & (found[i].row != best)
    if not is_tied:
        return best
    qsort(found, search.count, sizeof(Found), by_distance)  # so that row order cannot move a sum
    for i in range(search.count):
        sums[found[i].row] += sqrt(found[i].distance) if metric == EUCLIDEAN else found[i].distance
    for i in range(search.count):
        label = found[i].row
        if votes[label] == votes[best] and (
            sums[label] < sums[best] or (sums[label] == sums[best] and label < best)
        ):
            best = label
    return best


cdef int by_distance(const void* a, const void* b) noexcept nogil:
    cdef double x = (<const Found*>a).distance, y = (<const Found*>b).distance
    return (x > y) - (x < y)


cdef inline void replace_top(double* heap, int64_t size, double distance) noexcept nogil:
    cdef int64_t at = 0, child = 1
    while child < size:
        child += child + 1 < size and heap[child + 1] > heap[child]
        if heap[child] <= distance:
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = distance


cdef void partition(
    double* keys, int64_t* order, int64_t low, int64_t high, int64_t at
) noexcept nogil:
    """Hoare's selection: no key before `at` is larger than the one there, none after smaller."""
    cdef int64_t i, j
    cdef double pivot
    while low < high:
        i, j = low, high
        pivot = max(min(keys[low], keys[high]), min(max(keys[low], keys[high]), keys[at]))
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j], order[i], order[j] = keys[j], keys[i], order[j], order[i]
                i, j = i + 1, j - 1
        if at <= j:
            high = j
        elif at >= i:
            low = i
        else:
            return
