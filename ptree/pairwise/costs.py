"""What the steps of a scan cost with each set of kernels, in CPU cycles.

They were measured on a Zen 5, by scanning full and nearly empty columns of 100M ratings against one
tile of each kind. Such tiles are far larger than the cache, so the costs include waiting for rows.
"""

from typing import NamedTuple

from ptree.native._dispatch import isa

COLUMN_COST = 200  # to start and finish any scanned column
DENSE_ROW_COST, SPARSE_ROW_COST = 10, 80  # to decode a row, and to find it in the tile
WIDE_HIT_COST = 10
BUILD_ENTRY_COST, BUILD_ROW_COST = 20, 60


class KernelCosts(NamedTuple):
    """The costs that depend on the kernels. The dictionaries are keyed by the number of sums."""

    pair: float  # to finish one pair
    adder_term: float  # to add one term of a row. There is a term for each code
    adder_counter: float  # to empty one vertical counter
    packed: dict[int, float]  # to add 128 columns of a row
    multiply: dict[int, float]  # the same
    hit: dict[int, float]


_BY_ISA = {
    "avx512": KernelCosts(8, 5, 110, {4: 16, 6: 19}, {4: 35, 6: 39}, {1: 1.6, 4: 2.4, 6: 3.4}),
    "avx2": KernelCosts(8, 9, 250, {4: 40, 6: 90}, {4: 43, 6: 47}, {1: 1.6, 4: 2.5, 6: 3.4}),
    "portable": KernelCosts(
        14, 13, 400, {4: 370, 6: 400}, {4: 260, 6: 280}, {1: 1.6, 4: 3.1, 6: 4.1}
    ),
}
_BY_ISA["neon"] = _BY_ISA["avx2"]  # NEON has not been timed


def kernel_costs() -> KernelCosts:
    """The costs of the set of kernels that is in use."""
    return _BY_ISA[isa()]
