# The entries of Slope One's table, which _deviations.pyx describes, and the sums of a prediction.

from libc.stdint cimport int16_t, int64_t

from ptree_cf.similarity._pair_lookup cimport PairLookup

cdef struct NarrowEntry:
    int16_t support, difference

cdef struct WideEntry:
    double support, difference

# The sums over a user's items, each of which has a weight w.
cdef struct TermSums:
    double weights  # Σ w
    double codes  # Σ w times the code of the user's rating
    double deviations  # Σ w times the deviation, in codes
    double count  # the number of items with w above 0


cdef inline WideEntry wide_entry(
    const PairLookup* table, int64_t item, int64_t other
) noexcept nogil:
    """Return the entry for `item` minus `other`, which must be stored in a wide row."""
    if not table.is_triangle or other <= item:
        return (<const WideEntry*>(table.words + table.offsets[item]))[other]
    cdef WideEntry mirror = (<const WideEntry*>(table.words + table.offsets[other]))[item]
    return WideEntry(mirror.support, -mirror.difference)


cdef inline void add_term(
    TermSums* sums, WideEntry entry, double code, bint weighted
) noexcept nogil:
    if not weighted and entry.support > 0:
        entry = WideEntry(1, entry.difference / entry.support)
    sums.weights += entry.support
    sums.codes += entry.support * code
    sums.deviations += entry.difference
    sums.count += entry.support > 0
