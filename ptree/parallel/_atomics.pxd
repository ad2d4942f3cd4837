# The compiler's atomic operations, for native tasks that share counters or locks without the GIL.

from libc.stdint cimport int32_t, int64_t

cdef extern from * nogil:
    enum: ACQUIRE "__ATOMIC_ACQUIRE"
    enum: RELEASE "__ATOMIC_RELEASE"
    enum: RELAXED "__ATOMIC_RELAXED"
    bint test_and_set "__atomic_test_and_set"(void*, int)
    void clear "__atomic_clear"(void*, int)
    int32_t load "__atomic_load_n"(int32_t*, int)
    void store "__atomic_store_n"(int32_t*, int32_t, int)
    void store_wide "__atomic_store_n"(int64_t*, int64_t, int)
    int32_t fetch_add "__atomic_fetch_add"(int32_t*, int32_t, int)

cdef extern from "<sched.h>" nogil:
    int sched_yield()


cdef enum:
    SPINS_BEFORE_YIELD = 200


cdef inline void wait_again(int* tries) noexcept nogil:
    """Take one turn of a spin loop. The caller sets `tries` to 0 before the loop."""
    tries[0] += 1
    if tries[0] > SPINS_BEFORE_YIELD:  # the awaited thread may have lost its CPU
        sched_yield()
