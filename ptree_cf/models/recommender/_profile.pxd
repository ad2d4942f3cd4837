from libc.stdint cimport int32_t, int64_t, uint8_t

# The ways to add up the weights of one user's events on one item.
cpdef enum View:
    COUNT  # as they are
    HISTORY  # the root of their sum, in which older baskets fade slowly
    RECENT  # older baskets fade quickly
    LAST  # the last basket alone
    LONG_TERM  # they fade with the log's long half-life
    SHORT_TERM  # and with the short one

cdef enum:
    N_VIEWS = 6
    TAKEN = 128  # a flag in `Candidates.blocked`, above those of top-N selection

# Events that are not in the timelines, oldest first.
cdef struct Fresh:
    const int32_t* items
    const float* weights
    int64_t count


cdef class Profile:
    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] event_items, moments
    cdef const float[::1] event_weights
    cdef const float[:, ::1] decays
    cdef bint has_moments, has_weights, keeps_latest
    cdef int64_t basket_size, max_chosen

    cdef int64_t loads  # It goes up with each user, so that a measure can tell what is out of date.
    cdef int64_t count  # of the user's distinct items
    cdef bint likes_any
    cdef int32_t[::1] items
    cdef int32_t[::1] slots  # for every item, 1 more than its position in `items`, or 0
    cdef float[:, ::1] tallies  # for each view, a value for each of `items`

    # What `choose` found: the items that matter in one view, and their tallies.
    cdef int32_t[::1] chosen_items
    cdef float[::1] chosen_tallies

    cdef void load(self, int64_t user, Fresh fresh) noexcept nogil
    cdef void add(
        self, int64_t item, float weight, int64_t baskets_back, const float* decays
    ) noexcept nogil
    cdef int64_t choose(self, View view) noexcept nogil


cdef class Candidates:
    cdef int64_t count
    cdef int32_t[::1] items
    cdef uint8_t* blocked  # for every item, whether it may not be added
    cdef uint8_t[::1] none_blocked
    cdef int32_t[::1] keys, ids, selected  # scratch space for finding the best items

    cdef void add(self, int64_t item) noexcept nogil
    cdef void add_best(self, int64_t count, int64_t k) noexcept nogil
