"""The tiles for emptier columns, in which a row lists only the entries that it has."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from ptree.native._dispatch cimport (
    LABEL_STEP, SLACK, Batch, SparseLayout, Totals, kernels, prefetch,
)
from ptree.pairwise._tiles cimport Scanned, Tile
from ptree.reducer cimport ALL_SUMS, N, ONLY_COUNT, X, XX, XY, Y, YY, Reducer, int128, to_double
from ptree.tree._forest cimport Scan

import numpy as np

SPARSE_LABELS = np.arange(0, 1 << 16, LABEL_STEP, dtype=np.int32)


# A column's running sums with a sparse tile: the kernel's 32-bit counters, then totals in doubles.
cdef struct SparseSums:
    int64_t rows  # added since the counters were spilled
    int64_t padding[7]
    int32_t counters[0]


@cython.final
cdef class SparseTile(Tile):
    """The CSR tile for scatter-add."""

    cdef object row_index  # keeps alive the arrays that `layout` points into
    cdef SparseLayout layout
    cdef const int32_t[::1] all_partners

    def __init__(self, forest, values, by_popularity, first, width, n_sums, row_index):
        super().__init__(forest, values, by_popularity, first, width, n_sums)
        cdef const int64_t[::1] indptr = row_index.indptr
        cdef const int32_t[::1] entries = row_index.packed
        cdef int64_t stride = (width + SLACK + 15) // 16 * 16
        self.layout = SparseLayout(&indptr[0], <const uint32_t*>&entries[0], stride, width, n_sums)
        self.row_index = row_index
        self.all_partners = np.arange(width, dtype=np.int32)
        self.sums_bytes = sizeof(SparseSums) + (sizeof(int32_t) + sizeof(double)) * n_sums * stride
        self.scratch_bytes = (sizeof(double) * n_sums + 3 * sizeof(int32_t)) * stride

    cdef int add(self, Scan scan, const Scanned* current, Reducer reducer) except -1 nogil:
        cdef SparseSums* sums = <SparseSums*>current.sums
        cdef Batch part = scan.batch
        cdef int64_t left = part.count
        cdef bint is_whole = left == self.forest.count_at(scan.columns[scan.index])
        if self.n_sums != ONLY_COUNT:
            scan.read_values(self.values)
        if is_whole and reducer.min_count and left <= self.safe_rows:
            if self.collect(&part, current, reducer):
                return 0
        while left:
            if sums.rows == self.safe_rows:
                self.spill(current)
            part.count = min(left, self.safe_rows - sums.rows)
            kernels().add_sparse(&self.layout, &part, current.partners, sums.counters)
            sums.rows += part.count
            part.rows += part.count
            part.values += part.count
            left -= part.count
        return 0

    cdef bint collect(
        self, const Batch* whole, const Scanned* current, Reducer reducer
    ) except -1 nogil:
        """Sum and deliver a whole column if it has few hits, and return whether it has."""
        cdef Totals totals = Totals(<double*>current.scratch, self.layout.stride, self.n_sums)
        cdef int32_t* partners = <int32_t*>(totals.at + self.n_sums * totals.stride)
        cdef int count = kernels().collect_sparse(
            &self.layout, whole, current.partners, reducer.min_count,
            (<SparseSums*>current.sums).counters, partners, totals.at
        )
        self.deliver(reducer, current.pop_index, partners, count, &totals, NULL)
        return count >= 0

    cdef Totals spill(self, const Scanned* current) noexcept nogil:
        cdef SparseSums* sums = <SparseSums*>current.sums
        cdef double* totals = <double*>&sums.counters[self.n_sums * self.layout.stride]
        kernels().spill_sparse(&self.layout, current.partners, sums.counters, totals)
        sums.rows = 0
        return Totals(totals, self.layout.stride, self.n_sums)

    cdef int finish(self, const Scanned* current, Reducer reducer) except -1 nogil:
        if (<SparseSums*>current.sums).rows == 0:
            return 0
        cdef Totals totals = self.spill(current)
        cdef int s
        cdef const int32_t* partners = &self.all_partners[0]
        self.deliver(reducer, current.pop_index, partners, current.partners, &totals, NULL)
        for s in range(self.n_sums):
            memset(totals.at + s * totals.stride, 0, 8 * current.partners)
        return 0


# The running sums of one pair. Those of the tile's j-th column are element 1 + j of an array. The
# pairs that share a row so far form a linked list through `next`, and element 0 is its head.
cdef struct Sums64:
    int64_t xx, yy, xy, x, y
    int32_t n, next

cdef struct Sums128:
    int128 xx, yy, xy, x, y
    int32_t n, next

ctypedef fused WideSums:
    Sums64
    Sums128


@cython.final
cdef class WideSparseTile(Tile):
    """Scatter-add into 64-bit or 128-bit sums, for values too large for the SIMD kernels."""

    cdef const int64_t[::1] indptr, entries
    cdef bint fits_64

    def __init__(self, forest, values, by_popularity, first, width, n_sums, row_index):
        super().__init__(forest, values, by_popularity, first, width, n_sums)
        self.indptr, self.entries = row_index.indptr, row_index.packed
        self.fits_64 = values.bound**2 * self.forest.count_at(self.by_popularity[0]) < 2**63
        self.sums_bytes = (width + 1) * (sizeof(Sums64) if self.fits_64 else sizeof(Sums128))
        pair_bytes = ALL_SUMS * (sizeof(int128) + sizeof(double)) + sizeof(int32_t)
        self.scratch_bytes = width * pair_bytes

    cdef int add(self, Scan scan, const Scanned* current, Reducer reducer) except -1 nogil:
        scan.read_wide_values(self.values)
        if self.fits_64:
            add_wide(self, scan, current.partners, <Sums64*>current.sums)
        else:
            add_wide(self, scan, current.partners, <Sums128*>current.sums)
        return 0

    cdef int finish(self, const Scanned* current, Reducer reducer) except -1 nogil:
        if self.fits_64:
            return finish_wide(self, current, reducer, <Sums64*>current.sums)
        return finish_wide(self, current, reducer, <Sums128*>current.sums)


cdef void add_wide(WideSparseTile tile, Scan scan, int64_t partners, WideSums* head) noexcept nogil:
    cdef const uint32_t* rows = scan.batch.rows
    cdef const int64_t* entries = &tile.entries[0]
    cdef WideSums* sums
    cdef WideSums own  # its fields have the width in which products must be taken
    cdef int64_t i, at, column, y
    cdef int32_t last = head.next
    for i in range(scan.batch.count):
        if i + 4 < scan.batch.count:
            prefetch(entries + tile.indptr[rows[i + 4]])
        own.x = scan.wide[i]
        own.xx = own.x * own.x
        for at in range(tile.indptr[rows[i]], tile.indptr[rows[i] + 1]):
            column, y = (entries[at] & 0xffff) // LABEL_STEP, entries[at] >> 16
            if column >= partners:
                break
            sums, own.y = head + 1 + column, y
            if sums.n == 0:
                sums.next, last = last, 1 + column
            sums.n += 1
            sums.x += own.x
            sums.y += y
            sums.xx += own.xx
            sums.yy += own.y * y
            sums.xy += own.x * y
    head.next = last


cdef int finish_wide(
    WideSparseTile tile, const Scanned* current, Reducer reducer, WideSums* head
) except -1 nogil:
    """Deliver the pairs a few at a time, so that their sums are still in cache for the reducer."""
    cdef int64_t s, j, stride = min(tile.width, reducer.max_pairs)
    cdef int128* exact = <int128*>current.scratch
    cdef Totals totals = Totals(<double*>(exact + ALL_SUMS * stride), stride, tile.n_sums)
    cdef int32_t* partners = <int32_t*>(totals.at + ALL_SUMS * stride)
    cdef WideSums* sums
    while head.next:
        j = 0
        while head.next and j < stride:
            sums = head + head.next
            partners[j], head.next = head.next - 1, sums.next
            exact[N * stride + j], exact[XY * stride + j] = sums.n, sums.xy
            exact[X * stride + j], exact[XX * stride + j] = sums.x, sums.xx
            exact[Y * stride + j], exact[YY * stride + j] = sums.y, sums.yy
            memset(sums, 0, sizeof(WideSums))
            for s in range(tile.n_sums):
                totals.at[s * stride + j] = to_double(exact[s * stride + j])
            j += 1
        tile.deliver(reducer, current.pop_index, partners, j, &totals, exact)
    return 0
