# The declarations for writing a reducer: a Cython class that takes the sums of many pairs of
# columns from `PairSums.reduce`, without the GIL. This file ships in the wheel, and it needs no
# other file of the package and no C header.
#
# Columns are numbered by popularity index: 0 is the fullest, and `ColumnSet.by_popularity` turns a
# popularity index back into a column.

from libc.stdint cimport int32_t, int64_t

cdef extern from *:
    ctypedef long long int128 "__int128"

# The sums of a pair, over the rows that both columns have. x is a value of the column
# `Pairs.pop_index`, and y a value of its partner. The kernels use the same order, which the build
# of ptree/pairwise/_tiles.pyx checks.
cdef enum:
    N = 0  # the number of rows
    XX = 1
    YY = 2
    XY = 3
    X = 4
    Y = 5

# The choices for `Reducer.n_sums`. A reducer gets that many of the sums above, from the first.
cdef enum:
    ONLY_COUNT = 1
    UP_TO_PRODUCTS = 4
    ALL_SUMS = 6

# One column's sums with `count` partners. The pointers are valid only during `Reducer.take`.
cdef struct Pairs:
    int64_t pop_index  # the column that is in every pair
    int64_t first  # partner j has the popularity index first + partners[j]
    const int32_t* partners
    int count
    const double* sums  # sum s of pair j is sums[s * stride + j]
    # NULL if the doubles are exact. Otherwise this has the exact sums, in the same layout, and
    # `sums` has the nearest doubles.
    const int128* exact
    int64_t stride


cdef class Reducer:
    cdef readonly int n_sums  # ONLY_COUNT, UP_TO_PRODUCTS or ALL_SUMS
    # Pairs that share fewer rows than this may be left out, but need not be. With 0, which is
    # allowed only with ONLY_COUNT, every pair of a column that has any values is given.
    cdef readonly int min_count
    cdef readonly int max_pairs  # the most pairs that one call of `take` is given
    cdef public bint emptiest_first  # asks for the pairs of the emptier columns to come sooner

    # Several threads call this at once, but never two of them with the same `pairs.pop_index`.
    cdef int take(self, const Pairs* pairs) except -1 nogil


cdef inline double to_double(int128 value) noexcept nogil:
    """The nearest double. It avoids the slow 128-bit library call where 64 bits are enough."""
    return <double><int64_t>value if value == <int64_t>value else <double>value
