from libc.stdint cimport int16_t, int64_t

from ptree_cf.similarity._pair_lookup cimport Reader

cdef struct Narrow:
    int16_t support, difference

cdef struct Wide:
    double support, difference

cdef struct Vote:
    double weights, codes, deviations, terms


cdef inline Wide wide_at(const Reader* table, int64_t rank, int64_t other) noexcept nogil:
    if not table.is_triangle or other <= rank:
        return (<const Wide*>(table.cells + table.starts[rank]))[other]
    cdef Wide cell = (<const Wide*>(table.cells + table.starts[other]))[rank]
    return Wide(cell.support, -cell.difference)


cdef inline void add_term(Vote* vote, Wide cell, double code, bint weighted) noexcept nogil:
    if not weighted and cell.support > 0:
        cell = Wide(1, cell.difference / cell.support)
    vote.weights += cell.support
    vote.codes += cell.support * code
    vote.deviations += cell.difference
    vote.terms += cell.support > 0
