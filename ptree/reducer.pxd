# What a package built on ptree cimports to take the sums of many pairs without the GIL.

from libc.stdint cimport int32_t, int64_t

cdef extern from *:
    ctypedef long long int128 "__int128"

# The column of rank `rank` with those of rank first + partners[j], for j below `count`. Sum s of
# pair j is sums[s * stride + j], with x from the first column. The sums are exact, unless `exact`
# is set: it then holds them, in the same layout, and `sums` holds the nearest doubles.
cdef struct Pairs:
    int64_t rank, first
    const int32_t* partners
    int count
    const double* sums
    const int128* exact
    int64_t stride


cdef class Reducer:
    cdef readonly int n_sums  # ONLY_COUNT, UP_TO_PRODUCTS or ALL_SUMS
    cdef readonly int min_count  # pairs that share fewer rows may be left out; 0 is for ONLY_COUNT
    cdef readonly int most_pairs  # in one call
    cdef public bint emptiest_first  # asks for the pairs of emptier columns sooner

    cdef int take(self, const Pairs* pairs) except -1 nogil


cdef inline double to_double(int128 value) noexcept nogil:
    """The 128-bit conversion is a slow library call, and rarely needed."""
    return <double><int64_t>value if value == <int64_t>value else <double>value
