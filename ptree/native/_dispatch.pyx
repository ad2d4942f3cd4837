"""Chooses the set of SIMD kernels to use, from those that this CPU can run."""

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
    """Name the set of SIMD kernels in use.

    It starts as the fastest set that the CPU runs, or as the one that the environment variable
    `PTREE_ISA` names.

    Returns:
        "portable", "avx2", "avx512" or "neon".

    Examples:
        >>> ptree.isa() in ptree.available_isas()
        True
    """
    return SET_NAMES[active].decode()


def available_isas():
    """List the sets of SIMD kernels that this CPU can run.

    Returns:
        Their names, slowest first.

    Examples:
        >>> ptree.available_isas()[0]
        'portable'
    """
    return list(runnable)


def use_isa(name):
    """Switch the whole process to another set of SIMD kernels. Every set gives the same answers.

    Args:
        name: One of `available_isas()`.

    Raises:
        ValueError: If there is no such set, or this CPU cannot run it.

    Examples:
        >>> before = ptree.isa()
        >>> ptree.use_isa("portable")
        >>> ptree.isa()
        'portable'
        >>> ptree.use_isa(before)
    """
    global active, table
    if name not in runnable:
        raise ValueError(
            f"the kernel set (PTREE_ISA) must be one of {', '.join(runnable)} on this CPU, "
            f"not {name!r}"
        )
    active = runnable[name]
    table = Kernels_of_set(active)


use_isa(os.environ.get("PTREE_ISA") or available_isas().pop())
