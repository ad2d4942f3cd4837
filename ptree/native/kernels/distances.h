/* The nearest-neighbour search of a k-d tree, for a batch of points with one point in each lane.
 *
 * Bands are taken in order and no multiply-add is fused, so every instruction set gives the same
 * bits. Rounding never makes a distance fall as a gap grows, so no row is nearer than its box. */
#pragma once
#include "../simd/positions.h"

enum { BATCH_VECTORS = BATCH_POINTS / LANES64 };
enum { MAX_SORTED = 64 }; /* with more neighbours than this, heaps are quicker than sorted lists */
enum { MAX_LONE_BANDS = 4096 };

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

/* Adds a band to each lane's running total. */
INLINE doubles add_band(doubles total, doubles here, doubles there, int metric) {
    doubles gap = here - there, magnitude = (doubles)((vec64)gap & INT64_MAX);
    if (metric == EUCLIDEAN) return total + gap * gap;
    if (metric == MANHATTAN) return total + magnitude;
    if (metric == CHEBYSHEV) return larger(total, magnitude);
    /* Adding 2^52 puts a whole number in the low bits. */
    return (doubles)((vec64)total | ((vec64)(here + 0x1p52) ^ (vec64)(there + 0x1p52)));
}

/* Turns running totals into distances. Euclidean distances are left squared. */
INLINE doubles as_distances(doubles total, int metric) {
    if (metric != HOBBIT) return total;
    /* The exponent of n + 0.5 gives the bit length of n. */
    const vec64 TWO_TO_52 = (vec64)((doubles){0} + 0x1p52);
    vec64 exponent = (vec64)((doubles)((vec64)total | TWO_TO_52) - (0x1p52 - 0.5)) >> 52;
    return (doubles)(exponent | TWO_TO_52) - (0x1p52 + 1022);
}

/* The distances to a row at `low`, or to the box from `low` to `high` unless that is NULL. */
INLINE PerPoint distances_to(const PerPoint *points, const double *low, const double *high,
                             int64_t bands, int metric) {
    const doubles ZERO = {0};
    PerPoint totals = {0};
    for (int64_t band = 0; band < bands; band++)
        for (int i = 0; i < BATCH_VECTORS; i++) {
            doubles here = points[band].part[i], there = low[band] - ZERO;
            if (high) there = lesser(larger(here, there), high[band] - ZERO);
            totals.part[i] = add_band(totals.part[i], here, there, metric);
        }
    for (int i = 0; i < BATCH_VECTORS; i++) totals.part[i] = as_distances(totals.part[i], metric);
    return totals;
}

/* A lower bound on one point's distance to such a row or box, with a band in each lane. That sums
 * in another order than `distances_to`, so the result is lowered by more than any rounding. */
INLINE double least_distance(const double *point, const double *low, const double *high,
                             int64_t bands, int metric) {
    doubles total = {0};
    for (int64_t band = 0; band < bands; band += LANES64) {
        /* The last vector ends with the row, and has no gaps in the bands that it repeats. */
        const int64_t at = band + LANES64 <= bands ? band : bands - LANES64;
        doubles here = *(const doubles *)(point + at), there = *(const doubles *)(low + at);
        if (high) there = lesser(larger(here, there), *(const doubles *)(high + at));
        if (at < band) {
            vec64 is_new = *(const vec64 *)(ZEROS_THEN_ONES + 8 - (band - at));
            here = (doubles)((vec64)here & is_new), there = (doubles)((vec64)there & is_new);
        }
        total = add_band(total, here, there, metric);
    }
    total = as_distances(total, metric);
#pragma GCC unroll 3
    for (uint16_t lanes = LANES16 / 2; lanes >= 4; lanes /= 2) {
        doubles other = (doubles)permute((positions16)total, lane_numbers() ^ lanes);
        if (metric == EUCLIDEAN || metric == MANHATTAN) total += other;
        else total = larger(total, other);
    }
    return total[0] * (1 - 0x1p-30);
}

/* If a batch is one point over and over, and `least_distance` suits it, copies that point. */
INLINE int copy_lone_point(const double *points, int64_t bands, double *point) {
    if (bands < LANES64 || bands > MAX_LONE_BANDS) return 0;
    for (int64_t band = 0; band < bands; band++) {
        point[band] = points[band * BATCH_POINTS];
        for (int i = 1; i < BATCH_POINTS; i++)
            if (points[band * BATCH_POINTS + i] != point[band]) return 0;
    }
    return 1;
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

INLINE int64_t search_with(const KdTree *tree, const BatchSearch *search, int metric) {
    const PerPoint *points = (const PerPoint *)search->points;
    PerPoint *smallest = (PerPoint *)search->smallest;
    const int64_t bands = tree->bands, k = search->k;
    Neighbor *found = search->found;
    int64_t n_found = 0;
    for (int64_t i = 0; i < k * BATCH_POINTS; i++) search->smallest[i] = __builtin_inf();

    /* A lone point would waste every lane but one, so `least_distance` screens for it. */
    double lone[MAX_LONE_BANDS];
    const int is_lone = copy_lone_point(search->points, bands, lone);
    const double *bound = search->smallest;

    Subtree stack[64];
    stack[0] = (Subtree){0, (tree->n_rows + GROUP_ROWS - 1) / GROUP_ROWS, 0};
    for (int depth = 1; depth;) {
        const Subtree at = stack[--depth];
        const double *box = tree->boxes + 2 * bands * at.box;
        const double *high = box + bands;
        uint32_t reached =
            is_lone ? least_distance(lone, box, high, bands, metric) <= *bound
                    : points_within(distances_to(points, box, high, bands, metric), smallest);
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
            if (is_lone && least_distance(lone, row, NULL, bands, metric) > *bound) continue;
            distances[i] = distances_to(points, row, NULL, bands, metric);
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
        PerPoint distances = distances_to(points, tree->rows + row * bands, NULL, bands, metric);
        found[n_kept] = (Neighbor){row, points_within(distances, smallest)};
        n_kept += found[n_kept].points != 0;
    }
    return n_kept;
}

/* Lists the rows that are among the k nearest of any point of a batch, or that tie with its k-th.
 * Returns their number. It is quickest if the points lie close together. */
static int64_t find_neighbors(const KdTree *tree, const BatchSearch *search) {
    switch (search->metric) {
        case EUCLIDEAN: return search_with(tree, search, EUCLIDEAN);
        case MANHATTAN: return search_with(tree, search, MANHATTAN);
        case CHEBYSHEV: return search_with(tree, search, CHEBYSHEV);
        default: return search_with(tree, search, HOBBIT);
    }
}

/* The distance from one point of a batch to a row. */
static double measure(const KdTree *tree, const BatchSearch *search, int point, int64_t row) {
    PerPoint all = distances_to((const PerPoint *)search->points, tree->rows + row * tree->bands,
                                NULL, tree->bands, search->metric);
    return all.part[point / LANES64][point % LANES64];
}
