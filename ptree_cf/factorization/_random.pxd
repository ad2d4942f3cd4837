# The SplitMix64 random generator. It needs no GIL, and a seed gives the same numbers everywhere.

from libc.stdint cimport int64_t, uint64_t

from ptree_cf.native._dispatch cimport Sample


cdef inline uint64_t next_bits(uint64_t* state) noexcept nogil:
    state[0] += 0x9e3779b97f4a7c15ULL
    cdef uint64_t z = state[0]
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL
    z = (z ^ z >> 27) * 0x94d049bb133111ebULL
    return z ^ z >> 31


cdef inline double next_uniform(uint64_t* state) noexcept nogil:
    """Return a number in [0, 1): 53 random bits, divided by 2**53."""
    return (next_bits(state) >> 11) / 9007199254740992.0


cdef inline void shuffle(Sample* samples, int64_t count, uint64_t* state) noexcept nogil:
    """Shuffle by Fisher and Yates's method, scaling 32 random bits to each range."""
    cdef int64_t at, other
    for at in range(1, count):
        other = (next_bits(state) >> 32) * <uint64_t>(at + 1) >> 32
        samples[at], samples[other] = samples[other], samples[at]
