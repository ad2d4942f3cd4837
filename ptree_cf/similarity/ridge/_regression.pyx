"""Chooses each target's neighbours, and solves its ridge regression by conjugate gradients."""

cimport cython
from libc.math cimport fabsf
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from ptree_cf.native._dispatch cimport FACTOR_STEP, KEY_SLACK, break_ties, kernels
from ptree_cf.similarity.ridge._gram cimport Gram

import numpy as np

cdef enum:
    MAX_ITERATIONS = 200
    MAX_BLOCK_ROWS = 2048
    NEAR_ROWS = 2048  # Later rows of the triangle miss the CPU's caches, and cost three times more.
    RATER_COST = 4  # of a neighbour's rater over all the iterations, in entries read into a block

BLOCK_ROW_STEP = FACTOR_STEP  # Each row of a block is padded to a multiple of this.


cdef int ascending(const void* a, const void* b) noexcept nogil:
    return (<const int32_t*>a)[0] - (<const int32_t*>b)[0]


cdef inline int64_t padded(int64_t count) noexcept nogil:
    return (count + FACTOR_STEP - 1) // FACTOR_STEP * FACTOR_STEP


@cython.final
cdef class Regression:
    """One thread's working memory, in which it solves for target after target.

    The solver needs only products with G_NN, the block of the Gram matrix among the neighbours. If
    the neighbours have few raters, each product goes through those. Otherwise the block is read
    once, and multiplied densely.

    `penalties` is the diagonal L, and `limits` has the most neighbours of each target.
    `learn_sparse_weights` describes the other arguments.
    """

    cdef Gram gram
    cdef const int64_t[::1] limits
    cdef const float[::1] penalties, inverses  # `inverses` has 1 / (G_ii + L_i)
    cdef float min_share
    cdef double tolerance

    # Scratch space, with an element for each item or user.
    cdef float[::1] item_zeros, user_zeros, by_item, co_supports, keys
    cdef int32_t[::1] candidates, selected

    # The present target's problem.
    cdef int32_t[::1] neighbors
    cdef int64_t count
    cdef bint has_block
    cdef const float* block  # the rows of G_NN below its diagonal, each padded with zeros
    cdef float[::1] own_block
    cdef float[::1] residual, direction, product

    def __init__(self, Gram gram not None, penalties, limits, min_share, tolerance):
        self.gram, self.limits, self.min_share, self.tolerance = gram, limits, min_share, tolerance
        self.penalties = penalties.astype(np.float32)
        self.inverses = (1 / np.maximum(penalties + gram.diagonal, 1e-30)).astype(np.float32)
        room, width = len(penalties) + KEY_SLACK, padded(limits.max() + 1)
        self.item_zeros, self.by_item, self.co_supports, self.keys = np.zeros((4, room), np.float32)
        self.candidates, self.selected, self.neighbors = np.empty((3, room), np.int32)
        self.user_zeros = np.zeros(len(gram.user_weights), np.float32)
        self.residual, self.direction, self.product = np.zeros((3, width), np.float32)
        block_rows = min(width, MAX_BLOCK_ROWS)
        self.own_block = np.empty(block_rows * (block_rows + FACTOR_STEP) // 2, np.float32)

    def solve(self, slice targets):
        """Return the number of weights of each target, and all their sources and values."""
        cdef int64_t first = targets.start, stop = targets.stop, target, i, start, total = 0
        cdef int64_t room = np.sum(self.limits[first:stop]) + 1
        cdef int64_t[::1] counts = np.empty(stop - first, np.int64)
        cdef int32_t[::1] sources = np.empty(room, np.int32)
        cdef float[::1] weights = np.empty(room, np.float32)
        cdef int32_t source
        with nogil:
            for target in range(first, stop):
                self.choose_neighbors(target)
                self.pose_problem()
                start = total
                self.descend(&weights[start])
                for i in range(self.count):
                    source = self.neighbors[i]
                    sources[total], weights[total] = source, weights[start + i]
                    total += self.is_kept(source, weights[total])
                counts[target - first] = total - start
        return np.asarray(counts), np.array(sources[:total]), np.array(weights[:total])

    def choose(self):
        """Return every item's neighbours in CSR form, unsorted, and the keys that chose them."""
        cdef int64_t target, i, item, total = 0, room = np.sum(self.limits)
        cdef int64_t[::1] indptr = np.zeros(self.limits.shape[0] + 1, np.int64)
        cdef int32_t[::1] sources = np.empty(room, np.int32)
        cdef float[::1] keys = np.empty(room, np.float32)
        with nogil:
            for target in range(self.limits.shape[0]):
                self.choose_neighbors(target)
                for i in range(self.count):
                    sources[total] = item = self.neighbors[i]
                    keys[total] = self.key(item, self.by_item[item])
                    total += 1
                indptr[target + 1] = total
        return np.asarray(indptr), np.asarray(sources)[:total], np.asarray(keys)[:total]

    def solve_blocks(
        self, const int64_t[::1] indptr, const int32_t[::1] sources, const float[::1] co_supports,
        const int64_t[::1] row_starts, const float[::1] blocks,
    ):
        """Solve for targets whose neighbours, G_Nj and G_NN are given. A dropped weight is 0.

        The first two are in CSR form. Each neighbour's row of `blocks` starts at `row_starts`.
        """
        cdef float[::1] weights = np.empty(sources.shape[0] + 1, np.float32)
        cdef int64_t target, i, start
        with nogil:
            for target in range(indptr.shape[0] - 1):
                start = indptr[target]
                self.count, self.has_block = indptr[target + 1] - start, True
                self.block = &blocks[row_starts[start]]
                for i in range(self.count):
                    self.neighbors[i], self.residual[i] = sources[start + i], co_supports[start + i]
                self.descend(&weights[start])
                for i in range(start, start + self.count):
                    if not self.is_kept(sources[i], weights[i]):
                        weights[i] = 0
        return np.asarray(weights)[:sources.shape[0]]

    cdef inline float key(self, int64_t source, float shared) noexcept nogil:
        return shared * shared * self.inverses[source]

    cdef inline bint is_kept(self, int64_t source, float weight) noexcept nogil:
        return fabsf(weight) > self.min_share * self.gram.diagonal[source] * self.inverses[source]

    cdef void choose_neighbors(self, int64_t target) noexcept nogil:
        """Set `neighbors` and `count`, and leave each neighbour's G_ij in `by_item`."""
        cdef int32_t* candidates = &self.candidates[0]
        cdef int32_t* selected = &self.selected[0]
        cdef int32_t* neighbors = &self.neighbors[0]
        cdef float* co_supports = &self.co_supports[0]
        cdef float* keys = &self.keys[0]
        cdef int64_t i, item, k = self.limits[target], count = 0
        cdef float shared
        for i in range(self.gram.nonzero_row(target, &self.item_zeros[0], candidates, co_supports)):
            item, shared = candidates[i], co_supports[i]
            candidates[count], co_supports[count] = item, shared
            keys[count] = self.key(item, shared)
            count += shared >= self.min_share * self.gram.diagonal[item]
        count = kernels().select_largest(<int32_t*>keys, count, k, selected)
        for i in range(count):
            neighbors[i], keys[i] = candidates[selected[i]], keys[selected[i]]
            self.by_item[neighbors[i]] = co_supports[selected[i]]
        if count > k:
            count = break_ties(<int32_t*>keys, neighbors, count, k, selected)
            for i in range(count):
                neighbors[i] = neighbors[selected[i]]
        self.count = count

    cdef void pose_problem(self) noexcept nogil:
        """Choose the cheaper way to multiply, and set the residual of weights that are all 0."""
        cdef int64_t i, item, count = self.count, n_raters = 0, block_cost = count * count // 2
        for i in range(count):
            item = self.neighbors[i]
            n_raters += self.gram.rater_starts[item + 1] - self.gram.rater_starts[item]
            if item >= self.gram.n_cached:
                block_cost += self.gram.row_costs[item]
            elif item >= NEAR_ROWS:
                block_cost += count
        self.has_block = count <= MAX_BLOCK_ROWS and block_cost < RATER_COST * n_raters
        if self.has_block:
            qsort(&self.neighbors[0], count, sizeof(int32_t), ascending)
        for i in range(count):
            self.residual[i] = self.by_item[self.neighbors[i]]
        if self.has_block:
            self.read_block()

    cdef void read_block(self) noexcept nogil:
        cdef float* row = &self.own_block[0]
        cdef int64_t i
        self.block = row
        for i in range(1, self.count):
            memset(row + padded(i) - FACTOR_STEP, 0, FACTOR_STEP * sizeof(float))
            self.gram.read_before(&self.neighbors[0], i, &self.by_item[0], row)
            row += padded(i)

    cdef void multiply(self, const float* x, float* product) noexcept nogil:
        """Multiply x by G_NN + diag L_N."""
        cdef const int32_t* neighbors = &self.neighbors[0]
        cdef const float* row = self.block
        cdef int64_t i, j
        cdef float value
        if self.has_block:
            for i in range(self.count):
                value = x[i]
                for j in range(padded(i)):
                    product[j] += value * row[j]
                product[i] = value * self.gram.diagonal[neighbors[i]]
                if i:
                    product[i] += kernels().dot_product(row, x, padded(i))
                row += padded(i)
        else:
            self.gram.multiply(neighbors, self.count, x, &self.user_zeros[0], product)
        for i in range(self.count):
            product[i] += self.penalties[neighbors[i]] * x[i]

    cdef void descend(self, float* weights) noexcept nogil:
        """Find the weights by conjugate gradients, with the diagonal as the preconditioner."""
        cdef const int32_t* neighbors = &self.neighbors[0]
        cdef float* residual = &self.residual[0]
        cdef float* direction = &self.direction[0]
        cdef float* product = &self.product[0]
        cdef int64_t i, _iteration, count = self.count
        cdef double error = 0, previous, curvature, gained = 0
        cdef float step
        for i in range(count):
            weights[i], direction[i] = 0, residual[i] * self.inverses[neighbors[i]]
            error += residual[i] * direction[i]
        for _iteration in range(MAX_ITERATIONS):
            if error <= self.tolerance * gained:
                break
            self.multiply(direction, product)
            curvature = 0
            for i in range(count):
                curvature += <double>direction[i] * product[i]
            if not curvature > 0:  # Only rounding errors are left.
                break
            step, previous, error = error / curvature, error, 0
            gained += step * previous
            for i in range(count):
                weights[i] += step * direction[i]
                residual[i] -= step * product[i]
                error += residual[i] * residual[i] * self.inverses[neighbors[i]]
            step = error / previous
            for i in range(count):
                direction[i] = residual[i] * self.inverses[neighbors[i]] + step * direction[i]


def count_by_source(const int32_t[::1] sources, int64_t[::1] counts):
    """Add to `counts` how often each source occurs."""
    cdef int64_t at
    with nogil:
        for at in range(sources.shape[0]):
            counts[sources[at]] += 1


def place_by_source(
    const int64_t[::1] counts, const int32_t[::1] sources, const float[::1] values,
    int64_t first_target, int64_t[::1] ends, int32_t[::1] targets, float[::1] weights,
):
    """Append a result of `Regression.solve` to the rows of its sources, which end at `ends`."""
    cdef int64_t i, at, place, start = 0
    with nogil:
        for i in range(counts.shape[0]):
            for at in range(start, start + counts[i]):
                place = ends[sources[at]]
                targets[place], weights[place] = first_target + i, values[at]
                ends[sources[at]] = place + 1
            start += counts[i]
