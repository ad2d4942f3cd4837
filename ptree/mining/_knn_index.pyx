"""The classifier's search index: rows in k-d order, under a range-encoded bitmap index.

The index holds no `PTree`. Its bitmaps are plain 64-bit words with one level of summary masks.
A *band* is a feature, that is, a column of the training data. The rows are divided at three sizes:
a *group* is the GROUP_ROWS rows whose distances a kernel computes at once, a *word* is 64 rows, and
a *node* is 64 words.

Building:

1. The rows are sorted as a k-d tree would sort them, so the rows of a word lie close together.
2. Each band is cut into bins, and each bin gets a bitmap of the rows in that bin or above (range
   encoding). The rows in any interval of bins are then one bitmap AND NOT another.

Searching for a point's closed neighbourhood (its k nearest rows, and all that tie with the k-th):

1. The distances to the rows of the point's own word give a radius within which k rows lie.
2. The intervals of that radius around the point, one for each band, form a box that contains every
   nearer row. The AND of their bitmaps is taken first on a node's summary masks, which rules out
   whole words, and then on the words that remain.
3. Distances are computed only for the groups with a row in the box, and the box shrinks as nearer
   rows are found.
"""

cimport cython
from libc.math cimport INFINITY, ldexp, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport qsort

from ptree.native._dispatch cimport (
    CHEBYSHEV, EUCLIDEAN, GROUP_ROWS, HOBBIT, MANHATTAN, kernels, lowest_bit
)

import numpy as np

from ptree._util.arrays import aligned_zeros

METRICS = {"euclidean": EUCLIDEAN, "manhattan": MANHATTAN, "chebyshev": CHEBYSHEV, "hobbit": HOBBIT}

cdef enum:
    MAX_INDEXED_BANDS = 16  # only the bands with the widest ranges get bitmaps
    MAX_BINS = 255
    MIN_BINS = 15
    BITMAP_BYTES = 64 << 20  # a large training set gets fewer bins, to stay near this size
    SPLIT_SAMPLE_ROWS = 32  # about this many rows are sampled to choose the band of a k-d split
    RANGE_SAMPLE_ROWS = 4096  # and about this many to find the range that a band's bins cover

# The bins cover this part of a band, so that a few outliers do not stretch them.
BINNED_QUANTILES = 0.002, 0.998
# A narrower band counts as constant, because dividing by its width could overflow.
MIN_BAND_WIDTH = 1e-290

# The box is fitted again once the k-th distance falls below this share of the one it was made for.
cdef double REFIT_SHARE = 0.7
# The box is widened by these margins, so that rounding and underflow cannot shut a row out.
cdef double RELATIVE_MARGIN = 1e-12
cdef double ABSOLUTE_MARGIN = 1e-150

cdef struct Neighbor:
    double distance  # squared, for the Euclidean metric
    int64_t row

# The search for one point's neighbours.
cdef struct PointSearch:
    const double* point
    double* heap  # a max-heap of the k smallest distances so far
    Neighbor* found
    int64_t k, n_found
    double box_distance  # the k-th distance at the time when the box was fitted
    # For each indexed band, the box has the rows that are in bitmap `lows` and not in `highs`.
    int32_t lows[MAX_INDEXED_BANDS]
    int32_t highs[MAX_INDEXED_BANDS]


@cython.final
cdef class KNNIndex:
    """An exact nearest-neighbour index. Its row i is the training row `order[i]`."""

    cdef readonly object order
    cdef int64_t n_rows, n_bands, n_words, n_nodes, n_indexed, n_bins, n_bitmaps
    cdef double[::1] values  # laid out by group, then by band, then by row

    # The k-d tree, down to words. Entry w is the split between word w - 1 and word w.
    cdef int32_t[::1] split_bands
    cdef double[::1] split_values

    cdef int32_t[::1] indexed_bands
    cdef double[::1] bin_origins, bins_per_unit
    cdef uint64_t[:, ::1] bitmaps  # indexed by word, then by bitmap
    # Indexed by node, then by bitmap. A bit says that a word has any of its bits set, or all.
    cdef uint64_t[:, ::1] any_masks, full_masks

    def __init__(self, const double[:, ::1] rows):
        self.n_rows, self.n_bands = rows.shape[0], rows.shape[1]
        self.n_words = (self.n_rows + 63) // 64
        self.n_nodes = (self.n_words + 63) // 64
        self.order = np.arange(self.n_rows)
        self.split_bands = np.zeros(self.n_words, np.int32)
        self.split_values = np.zeros(self.n_words)
        cdef int64_t[::1] order = self.order
        cdef double[::1] keys = np.empty(self.n_rows)
        with nogil:
            self.kd_sort(rows, &order[0], &keys[0], 0, self.n_rows)
        padding = 64 * self.n_words - self.n_rows
        sorted_rows = np.asarray(rows)[np.pad(self.order, (0, padding), "edge")]
        self.values = values = aligned_zeros(sorted_rows.size, np.float64)
        values[:] = sorted_rows.reshape(-1, GROUP_ROWS, self.n_bands).transpose(0, 2, 1).ravel()
        self.choose_bins(sorted_rows)
        self.build_bitmaps(sorted_rows)

    cdef void kd_sort(
        self, const double[:, ::1] rows, int64_t* order, double* keys, int64_t first, int64_t stop
    ) noexcept nogil:
        """Halve the rows on their widest band, recursively, into whole words and then groups."""
        cdef int64_t unit = 64 if stop - first > 64 else GROUP_ROWS
        cdef int64_t n_units = (stop - first + unit - 1) // unit
        cdef int64_t middle = first + n_units // 2 * unit
        cdef int64_t band, at, widest = 0, step = 1 + (stop - first) // SPLIT_SAMPLE_ROWS
        cdef double low, high, width = -1
        if stop - first <= GROUP_ROWS:
            return
        for band in range(self.n_bands):
            low, high, at = INFINITY, -INFINITY, first
            while at < stop:
                low, high = min(low, rows[order[at], band]), max(high, rows[order[at], band])
                at += step
            if high - low > width:
                widest, width = band, high - low
        for at in range(first, stop):
            keys[at] = rows[order[at], widest]
        quickselect(keys, order, first, stop - 1, middle)
        if unit == 64:
            self.split_bands[middle // 64] = widest
            self.split_values[middle // 64] = keys[middle]
        self.kd_sort(rows, order, keys, first, middle)
        self.kd_sort(rows, order, keys, middle, stop)

    cdef choose_bins(self, sorted_rows):
        sample = sorted_rows[::1 + self.n_rows // RANGE_SAMPLE_ROWS]
        low, high = np.quantile(sample, BINNED_QUANTILES, axis=0)
        bands = np.argsort(low - high, kind="stable")[:MAX_INDEXED_BANDS]
        self.n_indexed, self.indexed_bands = len(bands), bands.astype(np.int32)
        bytes_per_bin = 8 * self.n_words * self.n_indexed
        self.n_bins = np.clip(BITMAP_BYTES // bytes_per_bin, MIN_BINS, MAX_BINS)
        self.bin_origins = low[bands]
        widths = (high - low)[bands]
        self.bins_per_unit = self.n_bins / np.where(widths > MIN_BAND_WIDTH, widths, 1)
        # Each band ends with an empty bitmap, which closes an interval that reaches the top bin.
        self.n_bitmaps = self.n_indexed * (self.n_bins + 1)

    cdef build_bitmaps(self, const double[:, ::1] rows):
        self.bitmaps = np.zeros((self.n_words, self.n_bitmaps), np.uint64)
        cdef int64_t row, band, word, at, first
        with nogil:
            for word in range(self.n_words):
                for band in range(self.n_indexed):
                    for row in range(64 * word, min(64 * word + 64, self.n_rows)):
                        at = self.bitmap_of(band, rows[row, self.indexed_bands[band]])
                        self.bitmaps[word, at] |= <uint64_t>1 << row % 64
                    first = band * (self.n_bins + 1)
                    for at in reversed(range(first, first + self.n_bins)):
                        self.bitmaps[word, at] |= self.bitmaps[word, at + 1]
        self.any_masks = np.zeros((self.n_nodes, self.n_bitmaps), np.uint64)
        self.full_masks = np.zeros((self.n_nodes, self.n_bitmaps), np.uint64)
        cdef uint64_t bit
        with nogil:
            for word in range(self.n_words):
                bit = <uint64_t>1 << word % 64
                for at in range(self.n_bitmaps):
                    self.any_masks[word // 64, at] |= bit if self.bitmaps[word, at] else 0
                    self.full_masks[word // 64, at] |= 0 if ~self.bitmaps[word, at] else bit

    cdef inline int32_t bitmap_of(self, int64_t band, double value) noexcept nogil:
        """The bitmap of the rows in this value's bin or above. `band` counts indexed bands only.

        The result never decreases as the value increases, which is all that exactness needs.
        """
        cdef double position = (value - self.bin_origins[band]) * self.bins_per_unit[band]
        position = min(max(position, 0.0), <double>(self.n_bins - 1))
        return band * (self.n_bins + 1) + <int32_t>position

    cdef int64_t word_of(self, const double* point) noexcept nogil:
        """Descend the k-d tree to the word whose region contains the point."""
        cdef int64_t middle, first = 0, count = self.n_words
        cdef bint is_above
        while count > 1:
            middle = first + count // 2
            is_above = point[self.split_bands[middle]] >= self.split_values[middle]
            first += is_above * (count // 2)
            count = (count + is_above) // 2
        return first

    cdef void fit_box(self, PointSearch* search, int metric) noexcept nogil:
        """Set the box so that it contains every row within the current k-th distance."""
        cdef double value, radius = search.heap[0]
        cdef int64_t band, low
        cdef int low_bits
        search.box_distance = radius
        radius = sqrt(radius) if metric == EUCLIDEAN else radius
        radius = radius * (1 + RELATIVE_MARGIN) + ABSOLUTE_MARGIN
        for band in range(self.n_indexed):
            value = search.point[self.indexed_bands[band]]
            if metric == HOBBIT:  # the interval of the values that differ only in their low bits
                low_bits = <int>search.box_distance
                low = <int64_t>value >> low_bits << low_bits
                search.lows[band] = self.bitmap_of(band, low)
                search.highs[band] = 1 + self.bitmap_of(band, low + ldexp(1, low_bits) - 1)
            else:
                search.lows[band] = self.bitmap_of(band, value - radius)
                search.highs[band] = 1 + self.bitmap_of(band, value + radius)

    cdef inline uint64_t in_box(
        self, const PointSearch* search, const uint64_t* any_set, const uint64_t* all_set
    ) noexcept nogil:
        """A mask of the words of a node that may have rows in the box, given its summary masks.

        Given one word's bitmaps for both arguments, it is the mask of the word's rows in the box.
        """
        cdef uint64_t inside = ~(<uint64_t>0)
        cdef int64_t band
        for band in range(self.n_indexed):
            inside &= any_set[search.lows[band]] & ~all_set[search.highs[band]]
        return inside

    cdef inline void visit_word(
        self, PointSearch* search, int64_t word, uint64_t rows, int metric
    ) noexcept nogil:
        """Compute the distances to the `rows` of a word, and keep those that are near enough."""
        cdef double distances[64]
        cdef double distance
        rows = kernels().measure(
            &self.values[64 * word * self.n_bands], rows, search.point, self.n_bands, metric,
            search.heap[0], distances
        )
        while rows:
            distance = distances[lowest_bit(rows)]
            search.found[search.n_found] = Neighbor(distance, 64 * word + lowest_bit(rows))
            search.n_found += distance <= search.heap[0]
            if distance < search.heap[0]:
                replace_top(search.heap, search.k, distance)
            rows &= rows - 1

    cdef void find(self, PointSearch* search, int metric) noexcept nogil:
        """Put the point's closed neighbourhood in `search.found`."""
        cdef int64_t i, word, node, step, n_words, n_candidates
        cdef uint64_t words, rows
        # Start with the point's own word, or if that has fewer than k rows, with a run of words.
        cdef int64_t first = self.word_of(search.point), stop = first + 1
        if search.k > 64 or (stop == self.n_words and search.k > self.n_rows - 64 * first):
            n_words = (search.k + 63) // 64 + (self.n_rows % 64 > 0)
            first = max(0, min(first, self.n_words - n_words))
            stop = min(first + n_words, self.n_words)
        for i in range(search.k):
            search.heap[i] = INFINITY
        search.n_found = 0
        for word in range(first, stop):
            self.visit_word(search, word, self.bitmaps[word, 0], metric)  # bitmap 0 has every row
        self.fit_box(search, metric)

        # The point's own node comes first, because its rows are the likeliest to shrink the box.
        for step in range(self.n_nodes):
            node = first // 64 + step
            node -= self.n_nodes * (node >= self.n_nodes)
            words = self.in_box(search, &self.any_masks[node, 0], &self.full_masks[node, 0])
            while words:
                word = 64 * node + lowest_bit(words)
                words &= words - 1
                rows = self.in_box(search, &self.bitmaps[word, 0], &self.bitmaps[word, 0])
                if rows and not first <= word < stop:
                    self.visit_word(search, word, rows, metric)
                    # Any fall in a HOBBit distance halves the box, so it is always worth a refit.
                    if search.heap[0] < (
                        (1 if metric == HOBBIT else REFIT_SHARE) * search.box_distance
                    ):
                        self.fit_box(search, metric)

        # Drop the rows that were kept before the k-th distance fell to its final value.
        n_candidates, search.n_found = search.n_found, 0
        for i in range(n_candidates):
            search.found[search.n_found] = search.found[i]
            search.n_found += search.found[i].distance <= search.heap[0]

    def neighbors(self, const double[::1] point, int64_t k, int metric):
        """Return the indices of the training rows in one point's closed neighbourhood."""
        cdef double[::1] heap = np.empty(k)
        cdef int64_t[:, ::1] found = np.empty((self.n_rows + 1, 2), np.int64)  # as Neighbor structs
        cdef PointSearch search
        search.point, search.k = &point[0], k
        search.heap, search.found = &heap[0], <Neighbor*>&found[0, 0]
        self.find(&search, metric)
        return self.order[np.asarray(found)[:search.n_found, 1]]

    def vote(
        self, const double[:, ::1] points, int64_t k, int metric, const int32_t[::1] labels,
        int64_t n_classes, int32_t[::1] winners, double[:, ::1] counts
    ):
        """Write each point's class to `winners`, and add its votes to `counts` unless that is None.

        `labels` has the class index of each row, in the order of this index.
        """
        cdef double[::1] heap = np.empty(k)
        cdef int64_t[:, ::1] found = np.empty((self.n_rows + 1, 2), np.int64)  # as Neighbor structs
        cdef int64_t[::1] votes = np.zeros(n_classes, np.int64)
        cdef double[::1] distance_sums = np.zeros(n_classes)
        cdef bint wants_counts = counts is not None
        cdef int64_t point, i, label
        cdef PointSearch search
        search.heap, search.found, search.k = &heap[0], <Neighbor*>&found[0, 0], k
        with nogil:
            for point in range(points.shape[0]):
                search.point = &points[point, 0]
                self.find(&search, metric)
                for i in range(search.n_found):
                    search.found[i].row = labels[search.found[i].row]
                    votes[search.found[i].row] += 1
                winners[point] = winning_class(&search, &votes[0], &distance_sums[0], metric)
                for i in range(search.n_found):
                    label = search.found[i].row
                    if wants_counts:
                        counts[point, label] += 1
                    votes[label], distance_sums[label] = 0, 0


cdef int64_t winning_class(
    PointSearch* search, const int64_t* votes, double* sums, int metric
) noexcept nogil:
    """The class with the most votes, then the smallest sum of distances, then the lowest index.

    The caller has replaced each neighbour's `row` by its class. `sums` is zeroed scratch space.
    """
    cdef Neighbor* found = search.found
    cdef int64_t i, label, best = found[0].row
    cdef bint is_tied = False
    if 2 * votes[best] > search.n_found:
        return best
    for i in range(search.n_found):
        best = found[i].row if votes[found[i].row] > votes[best] else best
    for i in range(search.n_found):
        is_tied |= (votes[found[i].row] == votes[best]) & (found[i].row != best)
    if not is_tied:
        return best
    # Adding in order of distance keeps the sums' rounding independent of the order of the rows.
    qsort(found, search.n_found, sizeof(Neighbor), compare_distances)
    for i in range(search.n_found):
        sums[found[i].row] += sqrt(found[i].distance) if metric == EUCLIDEAN else found[i].distance
    for i in range(search.n_found):
        label = found[i].row
        if votes[label] == votes[best] and (
            sums[label] < sums[best] or (sums[label] == sums[best] and label < best)
        ):
            best = label
    return best


cdef int compare_distances(const void* a, const void* b) noexcept nogil:
    cdef double x = (<const Neighbor*>a).distance, y = (<const Neighbor*>b).distance
    return (x > y) - (x < y)


cdef inline void replace_top(double* heap, int64_t size, double distance) noexcept nogil:
    """Replace the largest value of a max-heap, and sift the new one down."""
    cdef int64_t at = 0, child = 1
    while child < size:
        child += child + 1 < size and heap[child + 1] > heap[child]
        if heap[child] <= distance:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = distance


cdef void quickselect(
    double* keys, int64_t* order, int64_t low, int64_t high, int64_t at
) noexcept nogil:
    """Reorder `keys[low:high + 1]` so that none before `at` is larger and none after is smaller.

    `order` is permuted in the same way. The pivot is the median of three keys.
    """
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
                keys[i], keys[j] = keys[j], keys[i]
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        if at <= j:
            high = j
        elif at >= i:
            low = i
        else:
            return
