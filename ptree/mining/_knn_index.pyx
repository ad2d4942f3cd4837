"""The classifier's search index: a k-d tree that is searched for a batch of points at a time.

The index holds no `PTree`. A *band* is a feature, that is, a column of the training data. The rows
are halved again and again on their widest band, down to *groups* of GROUP_ROWS, and each half keeps
the smallest box that holds its rows.

A search for one point spends most of its time on branches that the CPU cannot predict. So the
caller sorts the points by `cells_of`, and a *batch* of points that lie close together then goes
through the tree as one, with a point in each lane of a vector. The kernel `find_neighbors` skips a
box if it lies beyond every point's k-th distance so far.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from ptree.native._dispatch cimport (
    BATCH_POINTS, CHEBYSHEV, EUCLIDEAN, GROUP_ROWS, HOBBIT, MANHATTAN, BatchSearch, KdTree,
    Neighbor, kernels,
)

import numpy as np

from ptree._util.arrays import aligned_empty

METRICS = {"euclidean": EUCLIDEAN, "manhattan": MANHATTAN, "chebyshev": CHEBYSHEV, "hobbit": HOBBIT}
POINTS_PER_BATCH = BATCH_POINTS

cdef enum:
    SPLIT_SAMPLE_ROWS = 32  # about this many rows are sampled to choose the band of a k-d split
    MAX_CELL_BITS = 16  # NumPy sorts such short keys in linear time

# SSE2 cannot shift each lane by its own amount, so a loop over lanes tests their bits instead.
cdef uint32_t LANE_BITS[BATCH_POINTS]
LANE_BITS[:] = [1 << lane for lane in range(BATCH_POINTS)]

cdef struct Voter:
    int64_t row
    double distance


@cython.final
cdef class KNNIndex:
    """An exact nearest-neighbour index. Its row i is the training row `order[i]`."""

    cdef readonly object order
    cdef int64_t n_rows, n_bands, n_groups
    cdef KdTree tree  # points into the arrays below, whose layout kernels.h describes
    cdef double[:, ::1] rows
    cdef double[:, :, ::1] boxes
    cdef int32_t[::1] split_bands
    cdef double[::1] split_values

    def __init__(self, const double[:, ::1] rows):
        self.n_rows, self.n_bands = rows.shape[0], rows.shape[1]
        self.n_groups = (self.n_rows + GROUP_ROWS - 1) // GROUP_ROWS
        self.order = np.arange(self.n_rows)
        self.split_bands = np.zeros(self.n_groups, np.int32)
        self.split_values = np.zeros(self.n_groups)
        self.boxes = np.empty((2 * self.n_groups, 2, self.n_bands))
        cdef int64_t[::1] order = self.order
        cdef double[::1] keys = np.empty(self.n_rows)
        with nogil:
            self.kd_sort(rows, &order[0], &keys[0], 0, self.n_groups)
        self.rows = np.take(rows, self.order, axis=0)
        with nogil:
            self.fit_box(0, 0, self.n_groups)
        self.tree = KdTree(
            &self.rows[0, 0], &self.boxes[0, 0, 0], &self.split_values[0], &self.split_bands[0],
            self.n_rows, self.n_bands,
        )

    cdef void kd_sort(
        self, const double[:, ::1] rows, int64_t* order, double* keys, int64_t group, int64_t count
    ) noexcept nogil:
        """Halve `count` groups, from `group` on, on their widest band, and so on recursively."""
        if count == 1:
            return
        cdef int64_t middle = group + count // 2
        cdef int64_t first = GROUP_ROWS * group
        cdef int64_t stop = min(GROUP_ROWS * (group + count), self.n_rows)
        cdef int64_t band, at, widest = 0, step = 1 + (stop - first) // SPLIT_SAMPLE_ROWS
        cdef double gap, total, squares, spread, most_spread = -1
        for band in range(self.n_bands):
            total, squares, at = 0, 0, first
            while at < stop:
                gap = rows[order[at], band] - rows[order[first], band]
                total, squares, at = total + gap, squares + gap * gap, at + step
            spread = squares - total * (total / ((stop - first + step - 1) // step))
            if spread > most_spread:
                widest, most_spread = band, spread
        for at in range(first, stop):
            keys[at] = rows[order[at], widest]
        quickselect(keys, order, first, stop - 1, GROUP_ROWS * middle)
        self.split_bands[middle], self.split_values[middle] = widest, keys[GROUP_ROWS * middle]
        self.kd_sort(rows, order, keys, group, count // 2)
        self.kd_sort(rows, order, keys, middle, count - count // 2)

    cdef void fit_box(self, int64_t box, int64_t group, int64_t count) noexcept nogil:
        """Fit a box around `count` groups, from `group` on, and likewise around their halves."""
        cdef int64_t band, row, middle = group + count // 2
        cdef double low, high
        if count > 1:
            self.fit_box(2 * middle, group, count // 2)
            self.fit_box(2 * middle + 1, middle, count - count // 2)
        for band in range(self.n_bands):
            if count > 1:
                low = min(self.boxes[2 * middle, 0, band], self.boxes[2 * middle + 1, 0, band])
                high = max(self.boxes[2 * middle, 1, band], self.boxes[2 * middle + 1, 1, band])
            else:
                low, high = INFINITY, -INFINITY
                for row in range(GROUP_ROWS * group, min(GROUP_ROWS * (group + 1), self.n_rows)):
                    low, high = min(low, self.rows[row, band]), max(high, self.rows[row, band])
            self.boxes[box, 0, band], self.boxes[box, 1, band] = low, high

    def cells_of(self, const double[:, ::1] points, uint16_t[::1] cells):
        """Write each point's path down the tree as bits, which sort close points together."""
        cdef int64_t groups[BATCH_POINTS]
        cdef int64_t counts[BATCH_POINTS]
        cdef int64_t batch, first, i, size, middle, is_above, _
        cdef int levels = min(int(self.n_groups - 1).bit_length(), MAX_CELL_BITS)
        with nogil:
            for batch in range((points.shape[0] + BATCH_POINTS - 1) // BATCH_POINTS):
                first = batch * BATCH_POINTS
                size = min(<int64_t>BATCH_POINTS, points.shape[0] - first)
                for i in range(size):
                    groups[i], counts[i], cells[first + i] = 0, self.n_groups, 0
                for _ in range(levels):  # the points take turns, so that their loads overlap
                    for i in range(size):
                        middle = groups[i] + counts[i] // 2
                        is_above = (
                            points[first + i, self.split_bands[middle]] >= self.split_values[middle]
                        )
                        groups[i] += -is_above & counts[i] // 2
                        counts[i] = (counts[i] + is_above) // 2
                        cells[first + i] = 2 * cells[first + i] + is_above

    def neighbors(self, const double[::1] point, int64_t k, int metric):
        """Return the indices of the training rows in one point's closed neighbourhood."""
        cdef Search search = Search(self, k, metric)
        search.find(&point[0], 1)
        return self.order[np.asarray(search.found)[:search.n_found, 0]]

    def vote(
        self, const double[:, ::1] points, int64_t k, int metric, const int32_t[::1] labels,
        int64_t n_classes, int32_t[::1] winners, double[:, ::1] counts
    ):
        """Write each point's class to `winners`, and its votes to `counts`, which is zeros or None.

        `labels` has the class index of each row, in the order of this index.
        """
        cdef Search search = Search(self, k, metric)
        cdef Ballot ballot = Ballot(search, labels, n_classes)
        cdef bint wants_counts = counts is not None
        cdef int64_t point, lane, i, label
        with nogil:
            for point in range(points.shape[0]):
                lane = point % BATCH_POINTS
                if lane == 0:
                    search.find(&points[point, 0], points.shape[0] - point)
                    ballot.count()
                winners[point] = ballot.winner(lane)
                for i in range(ballot.n_standing if wants_counts else 0):
                    label = ballot.standing[i]
                    counts[point, label] = ballot.votes[label, lane]


@cython.final
cdef class Search:
    """One thread's memory for searching an index, and the neighbours of its latest batch."""

    cdef KdTree tree
    cdef BatchSearch batch
    cdef double[::1] points, smallest
    cdef int64_t[:, ::1] found  # as Neighbor structs
    cdef int64_t n_found

    def __init__(self, KNNIndex index, int64_t k, int metric):
        self.tree = index.tree
        self.points = aligned_empty(BATCH_POINTS * index.n_bands, np.float64)
        self.smallest = aligned_empty(BATCH_POINTS * k, np.float64)
        self.found = np.empty((index.n_rows, 2), np.int64)
        self.batch = BatchSearch(
            &self.points[0], &self.smallest[0], <Neighbor*>&self.found[0, 0], k, metric
        )

    cdef void find(self, const double* points, int64_t count) noexcept nogil:
        """Search for the first batch of `count` points. The last point fills any spare lanes."""
        cdef int64_t lane, band, bands = self.tree.bands
        cdef const double* point
        for lane in range(BATCH_POINTS):
            point = points + min(lane, count - 1) * bands
            for band in range(bands):
                self.points[band * BATCH_POINTS + lane] = point[band]
        self.n_found = kernels().find_neighbors(&self.tree, &self.batch)

    cdef inline double distance(self, int64_t lane, int64_t row) noexcept nogil:
        cdef double measured = kernels().measure(&self.tree, &self.batch, lane, row)
        return sqrt(measured) if self.batch.metric == EUCLIDEAN else measured


@cython.final
cdef class Ballot:
    """The votes of the neighbours that a search has found, for each point of its batch."""

    cdef Search search
    cdef const int32_t[::1] labels
    cdef int32_t[:, ::1] votes  # indexed by class, then by lane
    cdef int32_t[::1] standing  # the classes that have any vote in this batch
    cdef int64_t n_standing
    cdef uint8_t[::1] is_standing
    cdef int64_t[:, ::1] voters  # as Voter structs
    cdef double[::1] distance_sums

    def __init__(self, Search search, labels, int64_t n_classes):
        self.search, self.labels = search, labels
        self.votes = np.zeros((n_classes, BATCH_POINTS), np.int32)
        self.standing = np.empty(n_classes + 1, np.int32)
        self.is_standing = np.zeros(n_classes, np.uint8)
        self.voters = np.empty((search.tree.n_rows + 1, 2), np.int64)
        self.distance_sums = np.empty(n_classes)

    cdef void count(self) noexcept nogil:
        """Replace the votes by those of the search's latest batch."""
        cdef const Neighbor* found = self.search.batch.found
        cdef int64_t i, lane, label
        cdef uint32_t lanes
        cdef int32_t* votes
        for i in range(self.n_standing):
            self.is_standing[self.standing[i]] = False
            memset(&self.votes[self.standing[i], 0], 0, BATCH_POINTS * sizeof(int32_t))
        self.n_standing = 0
        for i in range(self.search.n_found):
            label, lanes = self.labels[found[i].row], found[i].points
            self.standing[self.n_standing] = label
            self.n_standing += not self.is_standing[label]
            self.is_standing[label] = True
            votes = &self.votes[label, 0]
            for lane in range(BATCH_POINTS):
                votes[lane] += lanes & LANE_BITS[lane] != 0

    cdef inline int64_t winner(self, int64_t lane) noexcept nogil:
        """The class with the most votes, then the least sum of distances, then the lowest index."""
        cdef int64_t i, ranked, best = 0, second = 0
        for i in range(self.n_standing):
            # With the votes above the class, the two leaders are found without a branch.
            ranked = <int64_t>self.votes[self.standing[i], lane] << 32 | self.standing[i]
            best, second = max(best, ranked), max(second, min(best, ranked))
        return self.break_tie(lane, best >> 32) if best >> 32 == second >> 32 else <int32_t>best

    cdef int64_t break_tie(self, int64_t lane, int64_t most_votes) noexcept nogil:
        """Choose among the classes that have `most_votes` for one point."""
        cdef const Neighbor* found = self.search.batch.found
        cdef Voter* voters = <Voter*>&self.voters[0, 0]
        cdef double* sums = &self.distance_sums[0]
        cdef int64_t i, row, label, n_voters = 0
        for i in range(self.search.n_found):
            row = found[i].row
            label = self.labels[row]
            voters[n_voters].row = row
            n_voters += (found[i].points >> lane & 1) & (self.votes[label, lane] == most_votes)
        for i in range(n_voters):
            voters[i].distance = self.search.distance(lane, voters[i].row)
            sums[self.labels[voters[i].row]] = 0
        # Adding in order of distance keeps the sums' rounding independent of the order of the rows.
        if most_votes > 2:  # two terms have the same sum in either order
            qsort(voters, n_voters, sizeof(Voter), compare_distances)
        for i in range(n_voters):
            sums[self.labels[voters[i].row]] += voters[i].distance
        cdef int64_t best = self.labels[voters[0].row]
        for i in range(n_voters):
            label = self.labels[voters[i].row]
            if sums[label] < sums[best] or (sums[label] == sums[best] and label < best):
                best = label
        return best


cdef int compare_distances(const void* a, const void* b) noexcept nogil:
    cdef double x = (<const Voter*>a).distance, y = (<const Voter*>b).distance
    return (x > y) - (x < y)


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
