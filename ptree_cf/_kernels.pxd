from libc.stdint cimport int32_t, int64_t

cdef extern from "ptree_cf/kernels/kernels.h" nogil:
    enum:
        COSINE, PEARSON, COOCCURRENCE, GIVEN
        NO_CORRECTION, SHRINK, LOG, AGREEMENT
        BLOCK_PAIRS, KEY_SLACK

    ctypedef struct Formula:
        int measure, correction
        const double* counts
        const double* offsets
        const double* logs
        double spread

    ctypedef struct Block:
        int64_t rank, first
        const int32_t* partners
        int count
        const double* sums
        const double* given
        int64_t stride

    ctypedef struct FilterKernels:
        void similarities(const Formula*, const Block*, float*) nogil
        int64_t choose_largest(int32_t*, int64_t, int64_t, int32_t*) nogil
        void count_larger(int64_t*, int64_t, int64_t*) nogil

cdef const FilterKernels* kernels() noexcept nogil
cdef int64_t break_ties(
    int32_t* keys, const int32_t* ids, int64_t count, int64_t k, int32_t* chosen
) noexcept nogil
