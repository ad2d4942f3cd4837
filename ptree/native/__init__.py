"""The engine's SIMD kernels, and the choice of an instruction set at run time.

Each kernel in `kernels/` is written once, in the vector operations of `simd/`, and compiled once
for each instruction set. `_dispatch` picks the table of kernels that the Cython modules call.
"""
