"""Picks the kernels for this CPU."""

import os

cdef extern from "ptree/native/kernels/kernels.h" nogil:
    enum: SET_COUNT
    const char* SET_NAMES[]
    bint cpu_runs(int)
    const Kernels* Kernels_of_set(int)

cdef int active = 0
cdef const Kernels* table = Kernels_of_set(active)
cdef dict runnable = {SET_NAMES[i].decode(): i for i in range(SET_COUNT) if cpu_runs(i)}


cdef int active_set() noexcept nogil:
    return active


cdef const Kernels* kernels() noexcept nogil:
    return table


def isa():
    """The name of the kernel set in use."""
    return SET_NAMES[active].decode()


def available_isas():
    """The kernel sets that this CPU runs, slowest first."""
    return list(runnable)


def use_isa(name):
    """Switch every kernel in the process to another set. No answer changes."""
    global active, table
    if name not in runnable:
        raise ValueError(
            f"the kernel set (PTREE_ISA) must be one of {', '.join(runnable)} on this CPU, "
            f"not {name!r}"
        )
    active = runnable[name]
    table = Kernels_of_set(active)


use_isa(os.environ.get("PTREE_ISA") or available_isas().pop())
