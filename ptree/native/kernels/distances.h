/* The nearest-neighbour search of a k-d tree, for a batch of points with one point in each lane.
 *
 * Bands are taken in order and no multiply-add is fused, so every instruction set gives the same
 * bits. Rounding never makes a distance fall as a gap grows, so no row is nearer than its box. */
#pragma once

enum { BATCH_VECTORS = BATCH_POINTS / LANES64 };
enum { MAX_SORTED = 64 }; /* with more neighbours than this, heaps are quicker than sorted lists */

/* A number for each point of a batch. */
typedef struct {
    doubles part[BATCH_VECTORS];
} PerPoint;

INLINE doubles lesser(doubles a, doubles b) {
#if VECTOR_BYTES == 64
    return (doubles)_mm512_min_pd((__m512d)a, (__m512d)b);
#elif VECTOR_BYTES == 32
    return (doubles)_mm256_min_pd((__m256d)a, (__m256d)b);
#else
    return -larger(-a, -b);
#endif
}

/* The distances to a row at `low`, or to the box from `low` to `high` unless that is NULL.
 * Euclidean distances are left squared. If `is_single`, all the points are the same. */
INLINE PerPoint distances_to(const PerPoint *points, const double *low, const double *high,
                             int64_t bands, int metric, int is_single) {
    const int parts = is_single ? 1 : BATCH_VECTORS;
    const vec64 NO_SIGN = (vec64){0} + INT64_MAX;
    const doubles ZERO = {0};
    PerPoint totals = {0};
    for (int64_t band = 0; band < bands; band++)
        for (int i = 0; i < parts; i++) {
            doubles here = points[band].part[i], there = low[band] - ZERO, total = totals.part[i];
            if (high) there = lesser(larger(here, there), high[band] - ZERO);
            doubles gap = here - there, magnitude = (doubles)((vec64)gap & NO_SIGN);
            if (metric == EUCLIDEAN) total += gap * gap;
            if (metric == MANHATTAN) total += magnitude;
            if (metric == CHEBYSHEV) total = larger(total, magnitude);
            if (metric == HOBBIT) /* adding 2^52 puts a whole number in the low bits */
                total =
                    (doubles)((vec64)total | ((vec64)(here + 0x1p52) ^ (vec64)(there + 0x1p52)));
            totals.part[i] = total;
        }
    for (int i = 0; metric == HOBBIT && i < parts; i++) {
        /* The exponent of n + 0.5 gives the bit length of n. */
        const vec64 TWO_TO_52 = (vec64)(ZERO + 0x1p52);
        doubles shifted = (doubles)((vec64)totals.part[i] | TWO_TO_52);
        vec64 exponent = (vec64)(shifted - (0x1p52 - 0.5)) >> 52;
        totals.part[i] = (doubles)(exponent | TWO_TO_52) - (0x1p52 + 1022);
    }
    for (int i = parts; i < BATCH_VECTORS; i++) totals.part[i] = totals.part[0];
    return totals;
}

/* A bit for each point whose distance is at most its bound. */
INLINE uint32_t points_within(PerPoint distances, const PerPoint *bounds) {
    uint32_t near = 0;
    for (int i = 0; i < BATCH_VECTORS; i++)
        near |= true_pairs((vec64)(distances.part[i] <= bounds->part[i])) << i * LANES64;
    return near;
}

INLINE int is_any_within(PerPoint distances, const PerPoint *bounds) {
    doubles excess = distances.part[0] - bounds->part[0];
    for (int i = 1; i < BATCH_VECTORS; i++)
        excess = lesser(excess, distances.part[i] - bounds->part[i]);
    return true_pairs((vec64)(excess <= 0)) != 0;
}

/* Replaces the largest value of one point's max-heap, and sifts the new one down. */
static void replace_top(double *heap, int64_t size, double distance) {
    int64_t at = 0;
    for (int64_t child = 1; child < size; at = child, child = 2 * child + 1) {
        child += child + 1 < size && heap[(child + 1) * BATCH_POINTS] > heap[child * BATCH_POINTS];
        if (heap[child * BATCH_POINTS] <= distance) break;
        heap[at * BATCH_POINTS] = heap[child * BATCH_POINTS];
    }
    heap[at * BATCH_POINTS] = distance;
}

/* Offers a row's distances to each point's k smallest, of which the largest stays first. */
INLINE void offer(PerPoint *smallest, int64_t k, const PerPoint *distances) {
    if (k > MAX_SORTED) {
        for (uint32_t left = points_within(*distances, smallest); left; left &= left - 1) {
            int point = __builtin_ctz(left);
            replace_top((double *)smallest + point, k, ((const double *)distances)[point]);
        }
        return;
    }
    const PerPoint offered = *distances;
    for (int64_t j = 0; j < k - 1; j++)
        for (int i = 0; i < BATCH_VECTORS; i++)
            smallest[j].part[i] =
                larger(smallest[j + 1].part[i], lesser(smallest[j].part[i], offered.part[i]));
    for (int i = 0; i < BATCH_VECTORS; i++)
        smallest[k - 1].part[i] = lesser(smallest[k - 1].part[i], offered.part[i]);
}

/* A run of groups, and the index of its box. */
typedef struct {
    int64_t first, count, box;
} Subtree;

INLINE int64_t search_with(const KdTree *tree, const BatchSearch *search, int metric,
                           int is_single) {
    const PerPoint *points = (const PerPoint *)search->points;
    PerPoint *smallest = (PerPoint *)search->smallest;
    const int64_t bands = tree->bands, k = search->k;
    Neighbor *found = search->found;
    int64_t n_found = 0;
    for (int64_t i = 0; i < k * BATCH_POINTS; i++) search->smallest[i] = __builtin_inf();

    Subtree stack[64];
    stack[0] = (Subtree){0, (tree->n_rows + GROUP_ROWS - 1) / GROUP_ROWS, 0};
    for (int depth = 1; depth;) {
        const Subtree at = stack[--depth];
        const double *box = tree->boxes + 2 * bands * at.box;
        PerPoint to_box = distances_to(points, box, box + bands, bands, metric, is_single);
        uint32_t reached = points_within(to_box, smallest);
        if (!reached) continue;
        if (at.count > 1) {
            /* The half on the side of one of those points comes first, to shrink its bound. */
            int64_t half = at.count / 2, middle = at.first + half;
            int64_t guide = tree->split_bands[middle] * BATCH_POINTS + __builtin_ctz(reached);
            int is_above = search->points[guide] >= tree->split_values[middle];
            stack[depth + !is_above] = (Subtree){at.first, half, 2 * middle};
            stack[depth + is_above] = (Subtree){middle, at.count - half, 2 * middle + 1};
            depth += 2;
            continue;
        }
        const int64_t first = at.first * GROUP_ROWS, left = tree->n_rows - first;
        PerPoint distances[GROUP_ROWS];
        uint64_t near = 0;
        for (int i = 0; i < (left < GROUP_ROWS ? left : GROUP_ROWS); i++) {
            const double *row = tree->rows + (first + i) * bands;
            distances[i] = distances_to(points, row, NULL, bands, metric, is_single);
            near |= (uint64_t)is_any_within(distances[i], smallest) << i;
        }
        for (; near; near &= near - 1) {
            found[n_found++].row = first + __builtin_ctzll(near);
            offer(smallest, k, &distances[__builtin_ctzll(near)]);
        }
    }

    /* Drop the rows that were kept before the k-th distances fell to their final values. */
    int64_t n_kept = 0;
    for (int64_t i = 0; i < n_found; i++) {
        int64_t row = found[i].row;
        PerPoint distances =
            distances_to(points, tree->rows + row * bands, NULL, bands, metric, is_single);
        found[n_kept] = (Neighbor){row, points_within(distances, smallest)};
        n_kept += found[n_kept].points != 0;
    }
    return n_kept;
}

/* A search for one point has it in every lane, so one vector can do the work of them all. */
INLINE int64_t search_by(const KdTree *tree, const BatchSearch *search, int metric) {
    for (int64_t i = 0; i < tree->bands * BATCH_POINTS; i++)
        if (search->points[i] != search->points[i - i % BATCH_POINTS])
            return search_with(tree, search, metric, 0);
    return search_with(tree, search, metric, 1);
}

/* Lists the rows that are among the k nearest of any point of a batch, or that tie with its k-th.
 * Returns their number. It is quickest if the points lie close together. */
static int64_t find_neighbors(const KdTree *tree, const BatchSearch *search) {
    switch (search->metric) {
        case EUCLIDEAN: return search_by(tree, search, EUCLIDEAN);
        case MANHATTAN: return search_by(tree, search, MANHATTAN);
        case CHEBYSHEV: return search_by(tree, search, CHEBYSHEV);
        default: return search_by(tree, search, HOBBIT);
    }
}

/* The distance from one point of a batch to a row. */
static double measure(const KdTree *tree, const BatchSearch *search, int point, int64_t row) {
    PerPoint all = distances_to((const PerPoint *)search->points, tree->rows + row * tree->bands,
                                NULL, tree->bands, search->metric, 0);
    return all.part[point / LANES64][point % LANES64];
}
