from libc.stdint cimport int32_t, int64_t, uint16_t

cdef extern from "ptree_cf/native/kernels/kernels.h" nogil:
    enum:
        COSINE, PEARSON, COOCCURRENCE, FACTORS, GIVEN
        NO_CORRECTION, SHRINK, LOG, AGREEMENT
        BLOCK_PAIRS, KEY_SLACK, FACTOR_STEP

    ctypedef struct Formula:
        int measure, correction
        const double* counts
        const double* offsets
        const double* logs
        double spread
        const float* factors
        const double* squares
        int64_t width

    ctypedef struct PairBlock:
        int64_t rank, first
        const int32_t* partners
        int count
        const double* sums
        const double* given
        int64_t stride

    ctypedef struct Sample:
        uint16_t user, item
        float value

    ctypedef struct Terms:
        float bias, bias_center, bias_rate, bias_loss, rate, loss

    ctypedef struct Side:
        float* factors
        Terms* terms
        const float* centers

    ctypedef struct FilterKernels:
        void similarities(const Formula*, const PairBlock*, float*) nogil
        int64_t choose_largest(int32_t*, int64_t, int64_t, int32_t*) nogil
        void count_larger(int64_t*, int64_t, int64_t*) nogil
        void add_rows(const float**, int64_t, int64_t, double*) nogil
        float factor_product(const float*, const float*, int64_t) nogil
        double descend(const Sample*, int64_t, Side, Side, int64_t, bint) nogil

cdef const FilterKernels* kernels() noexcept nogil
cdef int64_t break_ties(
    int32_t* keys, const int32_t* ids, int64_t count, int64_t k, int32_t* chosen
) noexcept nogil
